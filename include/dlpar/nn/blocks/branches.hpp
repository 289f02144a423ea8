// Blocks whose input goes several ways.
#pragma once

#include <dlpar/nn/blocks/sequential.hpp>

namespace dlpar {

/// Gives out its input. It costs nothing.
struct Identity {
  template <class W>
  static constexpr Node wire(const W& /*wiring*/, const Node& input) {
    return input;
  }
};

/// body(x) + x, or body(x) + projection(x). As in torchvision, the body adds no level to its
/// parameters' names, and the projection is called "downsample".
template <LayerOrBlock Body, LayerOrBlock Projection = Identity>
struct Residual {
  Body body;
  Projection projection = {};

  template <class W>
  constexpr Node wire(const W& wiring, const Node& input) const {
    const Node changed = wiring.add(body, input);
    return wiring.sum(changed, wiring.add("downsample", projection, input));
  }
};
template <class Body>
Residual(Body) -> Residual<Body>;
template <class Body, class Projection>
Residual(Body, Projection) -> Residual<Body, Projection>;

/// Gives every branch the input, and joins their outputs along the first axis.
template <LayerOrBlock... Branches>
  requires(sizeof...(Branches) > 0)
class Concat {
 public:
  constexpr explicit Concat(const Branches&... branches) : branches_(branches...) {}

  template <class W>
  constexpr Node wire(const W& wiring, const Node& input) const {
    Joiner<W> joiner{wiring, input};
    branches_.for_each(joiner);
    return joiner.joined;
  }

 private:
  template <class W>
  struct Joiner {
    const W& wiring;
    Node input;
    Node joined = {};

    template <std::size_t Position, class P>
    constexpr void step(const detail::Slot<Position, P>& slot) {
      const Node branch = wiring.add(Position, slot.part, input);
      joined = Position == 0 ? branch : wiring.concatenate(joined, branch);
    }
  };

  detail::Slots<std::index_sequence_for<Branches...>, Branches...> branches_;
};

}  // namespace dlpar
