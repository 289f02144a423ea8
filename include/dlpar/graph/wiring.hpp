// A block is a part of a network that is made of other parts. Its `wire` says how, much as a
// PyTorch module's `forward` does; but it runs on shapes, once, and leaves a flat list of layers.
#pragma once

#include <array>
#include <concepts>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include <dlpar/graph/joins.hpp>
#include <dlpar/graph/layer.hpp>
#include <dlpar/graph/near_misses.hpp>

namespace dlpar {

/// What a layer gives out.
struct Node {
  Index layer = -1;  ///< In the flat list; -1 for the network's input.
  Shape shape = {};  ///< Of one sample.
};

/// One level of a parameter's name: a word or a number. An empty one adds no level.
struct PartName {
  constexpr PartName() = default;
  constexpr PartName(const char* name) : word(name) {}
  constexpr PartName(std::string_view name) : word(name) {}
  template <std::integral Number>
  constexpr PartName(Number position) : number(static_cast<Index>(position)) {}

  std::string_view word = {};
  Index number = -1;
};

template <class Visit>
class Wiring;

namespace detail {

struct Path {
  const Path* parent = nullptr;
  PartName label = {};

  /// "layer1.0.conv1"
  std::string spelt() const {
    const std::string before = parent != nullptr ? parent->spelt() : "";
    const std::string own = label.number >= 0 ? text(label.number) : std::string(label.word);
    return before + (before.empty() || own.empty() ? "" : ".") + own;
  }
};

/// A copy of a name, which may have been made at run time. A `std::string` cannot be `constexpr`.
class OwnedName {
 public:
  template <std::convertible_to<std::string_view> Text>
  constexpr OwnedName(const Text& name) : size_(std::string_view(name).size()) {
    if (size_ > letters_.size()) throw Error("Named: a name may have up to 120 bytes");
    std::string_view(name).copy(letters_.data(), size_);
  }

  constexpr operator std::string_view() const { return {letters_.data(), size_}; }

 private:
  std::array<char, 120> letters_ = {};
  std::size_t size_;
};

/// Attention has queries, keys, values, and the tokens for its padding.
inline constexpr int max_layer_inputs = 4;

/// Where a layer stands.
struct Site {
  const Path& path;
  Node input;
  std::span<const Index> others;  ///< The layers that give a join its other inputs.
  Shape output;
  std::optional<Index> recomputed_from = std::nullopt;  ///< The first layer of its `Recomputed`.
};

struct IgnoreLayers {
  template <class L>
  constexpr void operator()(const L& /*layer*/, const Site& /*site*/) const {}
};

[[noreturn]] inline void reject_layer(const Path& path, std::string_view name, const Shape& input,
                                      const ShapeError& cause) {
  throw ShapeError(text("layer ", path.spelt(), " (", name, ") on ", input, ": ", cause.what()));
}

template <Layer L>
constexpr Shape checked_output(const Path& path, const L& layer, const Shape& input) {
  try {
    return layer.output_shape(input);
  } catch (const ShapeError& cause) {
    reject_layer(path, L::name, input, cause);
  }
}

}  // namespace detail

/// Required:
///   template <class W> constexpr Node wire(const W& wiring, const Node& input) const;
template <class P>
concept Block = requires(const P block, const Wiring<detail::IgnoreLayers>& wiring, Node input) {
  { block.wire(wiring, input) } -> std::same_as<Node>;
};

template <class P>
concept LayerOrBlock =
    Layer<P> || Block<P> || (detail::HasLayerName<P> && detail::AlmostLayer<P>::is_explained);

/// Gives a part a name in place of its position: `Named{"fc", Linear{10}}` has `fc.weight`.
template <LayerOrBlock P>
struct Named {
  detail::OwnedName label;
  P part;

  template <class W>
  constexpr Node wire(const W& wiring, const Node& input) const {
    return wiring.add(std::string_view(label), part, input);
  }
};
template <class P>
Named(std::string_view, P) -> Named<P>;

/// Like `torch.utils.checkpoint`: training keeps only what goes into the part, and computes it
/// again just before its backward pass. That changes no bit, and no parameter's name.
template <LayerOrBlock P>
struct Recomputed {
  P part;

  template <class W>
  constexpr Node wire(const W& wiring, const Node& input) const {
    return wiring.add(PartName{}, *this, input);
  }
};
template <class P>
Recomputed(P) -> Recomputed<P>;

template <class Visit>
class Wiring {
 public:
  constexpr Wiring(Visit& visit, Index& layers, const detail::Path& path, const Shape& input,
                   std::optional<Index> recomputed_from = std::nullopt)
      : visit_(visit),
        layers_(layers),
        path_(path),
        input_(input),
        recomputed_from_(recomputed_from) {}

  /// Of the whole network.
  constexpr Node input() const { return {-1, input_}; }

  /// The parameters of `part` have `label` in their names.
  template <LayerOrBlock P>
  constexpr Node add(const PartName& label, const P& part, const Node& input) const {
    const detail::Path path{&path_, label};
    if constexpr (Block<P>) {
      return part.wire(Wiring(visit_, layers_, path, input_, recomputed_from_), input);
    } else if constexpr (Layer<P>) {
      return add_layer(path, part, input, {});
    } else {
      return input;  // `AlmostLayer` has refused it.
    }
  }

  template <LayerOrBlock P>
  constexpr Node add(const PartName& /*label*/, const Named<P>& named, const Node& input) const {
    return named.wire(*this, input);
  }

  /// Within another such block it adds nothing.
  template <LayerOrBlock P>
  constexpr Node add(const PartName& label, const Recomputed<P>& marked, const Node& input) const {
    return Wiring(visit_, layers_, path_, input_, recomputed_from_.value_or(layers_))
        .add(label, marked.part, input);
  }

  template <LayerOrBlock P>
  constexpr Node add(const P& part, const Node& input) const {
    return add(PartName{}, part, input);
  }

  constexpr Node sum(const Node& first, const Node& second) const {
    return join(detail::SumOfTwo{second.shape}, first, second);
  }

  /// Along the first axis: the channels of an image, or the features of a flat sample.
  constexpr Node concatenate(const Node& first, const Node& second) const {
    return join(detail::Concatenation{second.shape}, first, second);
  }

  // For the library.
  template <Layer L, std::same_as<Node>... Others>
    requires(sizeof...(Others) < detail::max_layer_inputs)
  constexpr Node join(const L& layer, const Node& first, const Others&... others) const {
    return add_layer(path_, layer, first, std::array<Index, sizeof...(Others)>{others.layer...});
  }

 private:
  template <Layer L>
  constexpr Node add_layer(const detail::Path& path, const L& layer, const Node& input,
                           std::span<const Index> others) const {
    detail::check_optional_members<L>();
    const Shape output = detail::checked_output(path, layer, input.shape);
    visit_(layer, detail::Site{path, input, others, output, recomputed_from_});
    return {layers_++, output};
  }

  Visit& visit_;
  Index& layers_;  // so far
  const detail::Path& path_;
  const Shape& input_;
  std::optional<Index> recomputed_from_;
};

}  // namespace dlpar
