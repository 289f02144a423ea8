// One time step of an LSTM or a GRU, after its products. A cell's row is a sample, and its column a
// hidden feature. At padding, the state passes unchanged and the output is zero.
#pragma once

#include <string_view>

#include <dlpar/backend/backend.hpp>
#include <dlpar/core/math.hpp>

namespace dlpar::detail {

/// One step's rows of an array that has some parts for each sample, each as wide as the state.
template <class Span>
struct StepRows {
  Span values;
  Index stride;
  Index width;

  DLPAR_HOST_DEVICE auto& operator()(Cell c, Index part = 0) const {
    return values[c.row * stride + part * width + c.column];
  }
};

template <Backend B>
struct CellState {
  using T = typename B::Scalar;
  using Rows = StepRows<Values<B>>;
  static constexpr bool is_compute_bound = true;

  Entry<ConstValues<B>> is_live;  ///< 0 at padding, and else 1.
  // What the backward pass needs.
  Rows gates;    ///< They replace the state's products, and those products' gradient replaces them.
  Rows extra;    ///< An LSTM's earlier memory, or the product for a GRU's candidate.
  Rows earlier;  ///< The state before the step.
  // From step to step. Going back, they are gradients.
  Rows state;
  Rows memory;
};

template <Backend B>
struct ForwardStep : CellState<B> {
  StepRows<ConstValues<B>> x;  ///< The input times its weights.
  StepRows<Values<B>> y;

  DLPAR_HOST_DEVICE auto sum(Cell c, Index gate) const { return x(c, gate) + this->gates(c, gate); }

  DLPAR_HOST_DEVICE void finish(Cell c, typename B::Scalar next) const {
    const auto live = this->is_live(c.row, 0);
    const auto before = this->state(c);
    this->earlier(c) = before;
    this->state(c) = live * next + (1 - live) * before;
    y(c) = live * next;
  }
};

template <Backend B>
struct BackwardStep : CellState<B> {
  StepRows<ConstValues<B>> dy;
  StepRows<Values<B>> dx;
  StepRows<Values<B>>
      through;  ///< The part of the state's gradient that came through the products.

  /// Returns the gradient of the step's result. At padding it is left for the step before.
  DLPAR_HOST_DEVICE auto arrive(Cell c) const {
    const auto live = this->is_live(c.row, 0);
    const auto of_state = this->state(c) + through(c);
    this->state(c) = (1 - live) * of_state;
    return live * (of_state + dy(c));
  }

  DLPAR_HOST_DEVICE void leave(Cell c, Index gate, typename B::Scalar gradient) const {
    dx(c, gate) = this->gates(c, gate) = gradient;
  }
};

/// c' = f c + i g, h' = o tanh(c'), with the gates in the order i, f, g, o.
struct LstmCell {
  static constexpr std::string_view name = "Lstm";
  static constexpr Index gates = 4;

  template <Backend B>
  struct Forward : ForwardStep<B> {
    DLPAR_HOST_DEVICE void operator()(Cell c) const {
      const auto i = gate_of(this->sum(c, 0));
      const auto f = gate_of(this->sum(c, 1));
      const auto g = math::tanh(this->sum(c, 2));
      const auto o = gate_of(this->sum(c, 3));
      const auto live = this->is_live(c.row, 0);
      const auto before = this->memory(c);
      const auto next = f * before + i * g;
      this->gates(c, 0) = i;
      this->gates(c, 1) = f;
      this->gates(c, 2) = g;
      this->gates(c, 3) = o;
      this->extra(c) = before;
      this->memory(c) = live * next + (1 - live) * before;
      this->finish(c, o * math::tanh(next));
    }
  };

  template <Backend B>
  struct Backward : BackwardStep<B> {
    DLPAR_HOST_DEVICE void operator()(Cell c) const {
      const auto i = this->gates(c, 0);
      const auto f = this->gates(c, 1);
      const auto g = this->gates(c, 2);
      const auto o = this->gates(c, 3);
      const auto live = this->is_live(c.row, 0);
      const auto before = this->extra(c);
      const auto squashed = math::tanh(f * before + i * g);
      const auto dh = this->arrive(c);
      const auto later = this->memory(c);
      const auto dc = live * later + dh * o * (1 - squashed * squashed);
      this->memory(c) = dc * f + (1 - live) * later;
      this->leave(c, 0, dc * g * i * (1 - i));
      this->leave(c, 1, dc * before * f * (1 - f));
      this->leave(c, 2, dc * i * (1 - g * g));
      this->leave(c, 3, dh * squashed * o * (1 - o));
    }
  };
};

/// n = tanh(x_n + r p_n), h' = (1 - z) n + z h, with the gates in the order r, z, n.
struct GruCell {
  static constexpr std::string_view name = "Gru";
  static constexpr Index gates = 3;

  template <Backend B>
  struct Forward : ForwardStep<B> {
    DLPAR_HOST_DEVICE void operator()(Cell c) const {
      const auto r = gate_of(this->sum(c, 0));
      const auto z = gate_of(this->sum(c, 1));
      const auto product = this->gates(c, 2);
      const auto n = math::tanh(this->x(c, 2) + r * product);
      this->gates(c, 0) = r;
      this->gates(c, 1) = z;
      this->gates(c, 2) = n;
      this->extra(c) = product;
      this->finish(c, (1 - z) * n + z * this->state(c));
    }
  };

  template <Backend B>
  struct Backward : BackwardStep<B> {
    DLPAR_HOST_DEVICE void operator()(Cell c) const {
      const auto r = this->gates(c, 0);
      const auto z = this->gates(c, 1);
      const auto n = this->gates(c, 2);
      const auto dh = this->arrive(c);
      const auto dn = dh * (1 - z) * (1 - n * n);
      const auto dr = dn * this->extra(c) * r * (1 - r);
      const auto dz = dh * (this->earlier(c) - n) * z * (1 - z);
      this->state(c) += dh * z;
      this->leave(c, 0, dr);
      this->leave(c, 1, dz);
      this->dx(c, 2) = dn;
      this->gates(c, 2) = dn * r;  // Last, since `dx` may be the gates.
    }
  };
};

}  // namespace dlpar::detail
