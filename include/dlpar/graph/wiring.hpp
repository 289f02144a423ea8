// A block is a part of a network that is made of other parts. Its `wire` says how, much as a
// PyTorch module's `forward` does; but it runs on shapes, once, and leaves a flat list of layers.
#pragma once

#include <array>
#include <concepts>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <dlpar/core/field.hpp>
#include <dlpar/graph/broadcast.hpp>
#include <dlpar/graph/joins.hpp>
#include <dlpar/graph/layer.hpp>
#include <dlpar/graph/near_misses.hpp>
#include <dlpar/graph/products.hpp>
#include <dlpar/graph/reshape.hpp>
#include <dlpar/graph/several_inputs.hpp>
#include <dlpar/graph/slice.hpp>

namespace dlpar {

namespace detail {

/// The tokens that were embedded to make a sequence, among which its padding is found.
struct TokenSource {
  Index layer = -1;
  Index count = 0;  ///< 0 if there are none.
  bool has_padding_idx = false;
  bool is_ambiguous = false;

  /// Where two sequences are joined. An `Embedding` with a `padding_idx` goes before one without.
  constexpr TokenSource with(const TokenSource& other) const {
    if (count == 0) return other;
    if (other.count != count) return *this;
    if (other.layer == layer)
      return {layer, count, has_padding_idx || other.has_padding_idx,
              is_ambiguous || other.is_ambiguous};
    if (has_padding_idx != other.has_padding_idx) return has_padding_idx ? *this : other;
    return {layer, count, has_padding_idx, true};
  }
};

}  // namespace detail

/// What a layer gives out.
struct Node {
  Index layer = -1;  ///< In the flat list; -1 for the network's input.
  Shape shape = {};  ///< Of one sample.

  // For the library.
  detail::TokenSource tokens = {};
};

struct NamedNode {
  std::string_view name;
  Node node;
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

/// Attention has queries, keys, values, and the tokens for its padding.
inline constexpr int max_layer_inputs = 4;

/// What the blocks around a layer say of it.
struct Marks {
  std::optional<Index> recomputed_from = std::nullopt;  ///< The first layer of its `Recomputed`.
  bool is_repeated = false;  ///< Its parameters are the earlier ones of the same names.
};

/// What the wirings of one network have in common.
struct Circuit {
  Shape input;
  Index layers = 0;  ///< So far.
  std::vector<OwnedName> shared_parts = {};
  // The last value whose parts were named as inputs, and likewise as outputs.
  Node packed_inputs = {};
  std::vector<Field> inputs = {};
  std::vector<std::optional<Node>> taken_inputs = {};  ///< Each is sliced out once.
  Index packed_outputs = -1;
  std::vector<Field> outputs = {};
};

/// Where a layer stands.
struct Site {
  const Path& path;
  Node input;
  std::span<const Index> others;  ///< The layers that give a join its other inputs.
  Shape output;
  Marks marks = {};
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

/// All parts of one name have the same weights, as when PyTorch calls a module twice. The name is
/// the whole path: `Shared{"tower", Linear{8}}` has `tower.weight`, wherever it stands.
template <LayerOrBlock P>
struct Shared {
  detail::OwnedName label;
  P part;

  template <class W>
  constexpr Node wire(const W& wiring, const Node& input) const {
    const detail::Path top;
    return wiring.at(top).for_shared(label).add(std::string_view(label), part, input);
  }
};

template <class P>
Shared(std::string_view, P) -> Shared<P>;

template <class Visit>
class Wiring {
 public:
  constexpr Wiring(Visit& visit, detail::Circuit& circuit, const detail::Path& path,
                   const detail::Marks& marks = {})
      : visit_(visit), circuit_(circuit), path_(path), marks_(marks) {}

  /// Of the whole network.
  constexpr Node input() const { return {-1, circuit_.input}; }

  /// One of the network's `Inputs`.
  constexpr Node input(std::string_view name) const {
    const detail::Fields fields = circuit_.inputs;
    if (fields.empty()) throw ShapeError("a network with named inputs starts with Inputs");
    const Index which = detail::find_field(fields, name, "input");
    if (fields.size() == 1) return circuit_.packed_inputs;
    std::optional<Node>& taken = circuit_.taken_inputs[which];
    if (taken) return *taken;
    const Range range = detail::elements_of(fields, which);
    const Node flat = add(Slice{range.begin, range.end}, circuit_.packed_inputs);
    return taken.emplace(
        flat.shape == fields[which].shape ? flat : add(Reshape(fields[which].shape), flat));
  }

  /// What a network with several outputs ends in: `return wiring.outputs({{"a", a}, {"b", b}})`.
  constexpr Node outputs(std::initializer_list<NamedNode> all) const { return pack_outputs(all); }

  /// The parameters of `part` have `label` in their names.
  template <LayerOrBlock P>
  constexpr Node add(const PartName& label, const P& part, const Node& input) const {
    const detail::Path path{&path_, label};
    if constexpr (Block<P>) {
      return part.wire(Wiring(visit_, circuit_, path, marks_), input);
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
    return Wiring(visit_, circuit_, path_,
                  {marks_.recomputed_from.value_or(circuit_.layers), marks_.is_repeated})
        .add(label, marked.part, input);
  }

  template <LayerOrBlock P>
  constexpr Node add(const P& part, const Node& input) const {
    return add(PartName{}, part, input);
  }

  /// A layer with two to four inputs.
  template <class L, std::same_as<Node>... Others>
    requires(sizeof...(Others) > 0 && detail::LayerOfSeveral<L, Others...>)
  constexpr Node add(const PartName& label, const L& layer, const Node& first,
                     const Others&... others) const {
    const detail::Path path{&path_, label};
    return Wiring(visit_, circuit_, path, marks_)
        .join(detail::WithOtherInputs<L, Others...>{layer, {others.shape...}}, first, others...);
  }

  template <class L, std::same_as<Node>... Others>
    requires(sizeof...(Others) > 0 && detail::LayerOfSeveral<L, Others...>)
  constexpr Node add(const L& layer, const Node& first, const Others&... others) const {
    return add(PartName{}, layer, first, others...);
  }

  /// One of the two may have just a value for each channel, pixel or sample, which is repeated.
  constexpr Node sum(const Node& first, const Node& second) const {
    if (first.shape != second.shape) return broadcast<false>(first, second);
    return join(detail::SumOfTwo{}, first, second);
  }

  /// Likewise.
  constexpr Node multiply(const Node& first, const Node& second) const {
    if (first.shape != second.shape) return broadcast<true>(first, second);
    return join(detail::ProductOfTwo{}, first, second);
  }

  /// Along the first axis: the channels of an image, or the features of a flat sample.
  constexpr Node concatenate(const Node& first, const Node& second) const {
    return join(detail::Concatenation{second.shape}, first, second);
  }

  // For the library.

  template <Layer L, std::same_as<Node>... Others>
    requires(sizeof...(Others) < detail::max_layer_inputs)
  constexpr Node join(const L& layer, const Node& first, const Others&... others) const {
    Node joined =
        add_layer(path_, layer, first, std::array<Index, sizeof...(Others)>{others.layer...});
    if (detail::is_sequence(joined.shape))
      ((joined.tokens = joined.tokens.with(others.tokens)), ...);
    return joined;
  }

  constexpr void name_inputs(detail::Fields fields, const Node& packed) const {
    if (detail::packed_shape(fields) != packed.shape)
      throw ShapeError(detail::text("a network that takes ", detail::words_for(fields),
                                    " is given ", packed.shape));
    circuit_.inputs.assign(fields.begin(), fields.end());
    circuit_.packed_inputs = packed;
    circuit_.taken_inputs.assign(fields.size(), std::nullopt);
  }

  constexpr Node pack_outputs(std::span<const NamedNode> all) const {
    if (all.empty()) throw ShapeError("there must be an output");
    std::vector<Field> fields;
    for (const NamedNode& one : all) fields.push_back({one.name, one.node.shape});
    const auto flat = [&](const Node& node) {
      return node.shape.rank() == 1 ? node : add(Reshape{-1}, node);
    };
    Node packed = all.size() == 1 ? all[0].node : flat(all[0].node);
    for (const NamedNode& one : all.subspan(1)) packed = concatenate(packed, flat(one.node));
    name_outputs(fields, packed);
    return packed;
  }

  constexpr void name_outputs(detail::Fields fields, const Node& packed) const {
    detail::require_distinct(fields, "output");
    if (detail::packed_shape(fields) != packed.shape)
      throw ShapeError(
          detail::text("the outputs ", detail::words_for(fields), " are not ", packed.shape));
    circuit_.outputs.assign(fields.begin(), fields.end());
    circuit_.packed_outputs = packed.layer;
  }

  constexpr Wiring at(const detail::Path& path) const { return {visit_, circuit_, path, marks_}; }

  constexpr Wiring repeated(bool is_repeated) const {
    return {visit_, circuit_, path_, {marks_.recomputed_from, is_repeated}};
  }

  constexpr Wiring for_shared(std::string_view name) const {
    if (name.empty()) throw ShapeError("Shared needs a name");
    bool is_known = false;
    for (const std::string_view known : circuit_.shared_parts) is_known = is_known || known == name;
    if (!is_known) circuit_.shared_parts.emplace_back(name);
    return repeated(is_known);
  }

 private:
  template <bool Multiplies>
  constexpr Node broadcast(const Node& first, const Node& second) const {
    const bool swaps = !detail::Repetition::of(second.shape, first.shape) &&
                       detail::Repetition::of(first.shape, second.shape);
    const Node& small = swaps ? first : second;
    return join(detail::Broadcasting<Multiplies>{small.shape}, swaps ? second : first, small);
  }

  template <Layer L>
  constexpr Node add_layer(const detail::Path& path, const L& layer, const Node& input,
                           std::span<const Index> others) const {
    detail::check_optional_members<L>();
    const Shape output = detail::checked_output(path, layer, input.shape);
    visit_(layer, detail::Site{path, input, others, output, marks_});
    const Index number = circuit_.layers++;
    bool has_padding_idx = false;
    if constexpr (requires { layer.padding_idx.has_value(); })
      has_padding_idx = layer.padding_idx.has_value();
    if (detail::integer_inputs_of(layer) != 0)
      return {number, output, {input.layer, input.shape.elements(), has_padding_idx}};
    if (!detail::is_sequence(output) || std::same_as<L, Transpose>) return {number, output};
    return {number, output, input.tokens};
  }

  Visit& visit_;
  detail::Circuit& circuit_;
  const detail::Path& path_;
  detail::Marks marks_;
};

}  // namespace dlpar
