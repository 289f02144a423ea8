// A network is a flat tuple of layers and blocks. Declared constexpr, one with a wrong shape fails
// to compile; built at run time, the same check throws.
#pragma once

#include <concepts>
#include <cstddef>
#include <string>
#include <utility>

#include <dlpar/graph/builder.hpp>
#include <dlpar/nn/blocks/input_layout.hpp>

namespace dlpar {

/// The shape of one sample: `Input{3, 224, 224}` or `Input{784}`.
struct Input {
  constexpr explicit Input(const Shape& sample) : shape(sample) {
    if (shape.rank() == 0 || shape.elements() == 0) {
      throw ShapeError("Input: sizes must be positive");
    }
  }
  constexpr explicit Input(std::integral auto... sizes)
      : Input(Shape{static_cast<Index>(sizes)...}) {}

  /// For a shape such as [32, 32, 3], which else is refused as an image with its channels last.
  static constexpr Input channels_first(const Shape& sample) {
    Input input(sample);
    input.is_channels_first = true;
    return input;
  }

  Shape shape;
  bool is_channels_first = false;
};

/// In place of `Input`, for several: `Inputs{{"photo", {3, 64, 64}}, {"age", {1}}}`.
class Inputs {
 public:
  constexpr Inputs(std::initializer_list<Field> fields) : Inputs(detail::Fields(fields)) {}
  constexpr explicit Inputs(std::span<const Field> fields) : count_(fields.size()) {
    if (count_ > fields_.size()) throw ShapeError("Inputs: there may be up to 32");
    detail::require_distinct(fields, "input");
    for (std::size_t i = 0; i < count_; ++i)
      fields_.at(i) = {fields[i].name, Input(fields[i].shape).shape};
  }

  /// Of all of them, side by side.
  constexpr Shape shape() const { return detail::packed_shape({fields_.data(), count_}); }

  template <class W>
  constexpr Node wire(const W& wiring, const Node& input) const {
    wiring.name_inputs({fields_.data(), count_}, input);
    return input;
  }

 private:
  std::array<Field, 32> fields_ = {};
  std::size_t count_;
};

namespace detail {

template <std::size_t Position, class P>
struct Slot {
  P part;
};

/// Unlike `std::tuple` it does not nest, so compile time stays linear in the depth.
template <class Positions, class... Parts>
struct Slots;

template <std::size_t... Positions, class... Parts>
struct Slots<std::index_sequence<Positions...>, Parts...> : Slot<Positions, Parts>... {
  constexpr explicit Slots(const Parts&... parts) : Slot<Positions, Parts>{parts}... {}

  template <class Walker>
  constexpr void for_each([[maybe_unused]] Walker& walker) const {
    // An array, since compilers limit the depth of a fold expression.
    [[maybe_unused]] const bool in_order[] = {
        (walker.step(static_cast<const Slot<Positions, Parts>&>(*this)), true)..., true};
  }
};

template <class W>
struct InOrder {
  const W& wiring;
  Node last;
  Index unnumbered = 0;

  /// A compiler that reports a wrong shape names this function, and so the part's position.
  template <std::size_t Position, class P>
  constexpr void step(const Slot<Position, P>& slot) {
    if (std::same_as<P, Inputs>) ++unnumbered;
    last = wiring.add(Index{Position} - unnumbered, slot.part, last);
  }
};

}  // namespace detail

/// Its parts, one after another. With an `Input` or `Inputs` first it is a whole network; without,
/// it is a block of one.
template <LayerOrBlock... Parts>
class Sequential {
 public:
  constexpr explicit Sequential(const Input& input, const Parts&... parts)
      : input_(input.shape), parts_(parts...) {
    const bool is_in_doubt = !input.is_channels_first && detail::looks_channels_last(input_);
    bool slides = false;
    try {
      output_ = walk(detail::FindSlidingWindow{slides});
    } catch (const ShapeError& error) {
      if (is_in_doubt) detail::reject_input_that_looks_channels_last(input_, error.what());
      throw;
    }
    if (is_in_doubt && slides) detail::reject_input_that_looks_channels_last(input_);
  }
  constexpr explicit Sequential(const Parts&... parts) : parts_(parts...) {
    using First = detail::Slot<0, Inputs>;
    if constexpr (std::derived_from<decltype(parts_), First>) {
      input_ = static_cast<const First&>(parts_).part.shape();
      output_ = walk(detail::IgnoreLayers{});
    }
  }

  /// Of one sample.
  constexpr const Shape& input_shape() const { return as_network().input_; }
  constexpr const Shape& output_shape() const { return as_network().output_; }

  /// Without running statistics, as in PyTorch.
  constexpr Index parameter_count() const {
    Index count = 0;
    walk([&](const auto& layer, const detail::Site& site) {
      if (site.marks.is_repeated) return;
      for (const ParameterSpec& spec : detail::parameters_of(layer, site.input.shape)) {
        if (spec.change == Change::by_optimizer && !spec.is_tied) count += spec.shape.elements();
      }
    });
    return count;
  }

  /// Of the forward pass of one sample, with a multiply-add counted as two.
  constexpr Index flops() const {
    Index sum = 0;
    for_each_layer(
        [&](const auto& layer, const Shape& input) { sum += detail::flops_of(layer, input); });
    return sum;
  }

  /// A table of the layers, with their outputs' shapes, their parameters and their FLOPs.
  std::string summary() const { return detail::GraphBuilder<void>(*this).summary(); }

  /// Calls `visit(layer, its input shape)` in order, for the layers inside blocks too.
  template <class Visit>
  constexpr void for_each_layer(Visit visit) const {
    walk(WithInputShape<Visit>{visit});
  }

  template <class W>
  constexpr Node wire(const W& wiring, const Node& input) const {
    if (input_.rank() > 0 && input_ != input.shape)
      throw ShapeError(detail::text("a network that takes ", input_, " is given ", input.shape));
    detail::InOrder<W> walker{wiring, input};
    parts_.for_each(walker);
    return walker.last;
  }

 private:
  template <class Visit>
  struct WithInputShape {
    Visit& visit;
    template <class L>
    constexpr void operator()(const L& layer, const detail::Site& site) const {
      visit(layer, site.input.shape);
    }
  };

  constexpr const Sequential& as_network() const {
    if (input_.rank() == 0) throw ShapeError("a whole network starts with an Input");
    return *this;
  }

  template <class Visit>
  constexpr Shape walk(Visit visit) const {
    detail::Circuit circuit{input_shape()};
    const detail::Path root;
    return wire(Wiring<Visit>(visit, circuit, root), Node{-1, input_shape()}).shape;
  }

  Shape input_;
  detail::Slots<std::index_sequence_for<Parts...>, Parts...> parts_;
  Shape output_;
};

}  // namespace dlpar
