// Blocks whose input goes several ways.
#pragma once

#include <array>
#include <cstdint>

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

namespace detail {

enum class Joining : std::uint8_t { concatenation, product };

template <Joining How, LayerOrBlock... Branches>
  requires(sizeof...(Branches) > 0)
class JoinedBranches {
 public:
  constexpr explicit JoinedBranches(const Branches&... branches) : branches_(branches...) {}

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
    constexpr void step(const Slot<Position, P>& slot) {
      const Node branch = wiring.add(Position, slot.part, input);
      if constexpr (Position == 0) {
        joined = branch;
      } else if constexpr (How == Joining::product) {
        joined = wiring.multiply(joined, branch);
      } else {
        joined = wiring.concatenate(joined, branch);
      }
    }
  };

  Slots<std::index_sequence_for<Branches...>, Branches...> branches_;
};

}  // namespace detail

/// Gives every branch the input, and joins their outputs along the first axis.
template <LayerOrBlock... Branches>
struct Concat : detail::JoinedBranches<detail::Joining::concatenation, Branches...> {
  constexpr explicit Concat(const Branches&... branches) : Concat::JoinedBranches(branches...) {}
};

/// Likewise, but it multiplies them, as `Wiring::multiply` does.
template <LayerOrBlock... Branches>
struct Product : detail::JoinedBranches<detail::Joining::product, Branches...> {
  constexpr explicit Product(const Branches&... branches) : Product::JoinedBranches(branches...) {}
};

/// Gives out one of the network's `Inputs`, whatever came before it.
struct From {
  detail::OwnedName input;

  template <class W>
  constexpr Node wire(const W& wiring, const Node& /*before*/) const {
    return wiring.input(input);
  }
};

/// Ends a network in several outputs. Each is a branch, whose name is its parameters' too.
template <LayerOrBlock... Heads>
  requires(sizeof...(Heads) > 0)
class Outputs {
 public:
  constexpr explicit Outputs(const Named<Heads>&... heads) : heads_(heads...) {}

  template <class W>
  constexpr Node wire(const W& wiring, const Node& input) const {
    Lister<W> lister{wiring, input};
    heads_.for_each(lister);
    return wiring.pack_outputs(lister.all);
  }

 private:
  template <class W>
  struct Lister {
    const W& wiring;
    Node input;
    std::array<NamedNode, sizeof...(Heads)> all = {};

    template <std::size_t Position, class P>
    constexpr void step(const detail::Slot<Position, P>& slot) {
      const detail::Path top;
      all[Position] = {slot.part.label, wiring.at(top).add(slot.part, input)};
    }
  };

  detail::Slots<std::index_sequence_for<Heads...>, Named<Heads>...> heads_;
};

}  // namespace dlpar
