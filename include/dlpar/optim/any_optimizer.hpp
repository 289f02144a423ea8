// An optimizer without its type.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include <dlpar/backend/typed_backend.hpp>
#include <dlpar/core/settings.hpp>
#include <dlpar/core/subnormals.hpp>
#include <dlpar/optim/optimizer.hpp>

namespace dlpar::detail {

/// Like `Update`.
struct AnyUpdate {
  Buffer weights;
  Buffer gradient;
  std::array<Buffer, max_optimizer_states> state;
  double lr_factor;
  Index step;
  bool is_bias;
  double decay_factor;
  Norms norms = {};
};

struct AnyOptimizer {
  std::string_view name = {};
  int state_count = 0;
  bool needs_norms = false;
  std::string description = {};
  std::function<void()> validate = {};  ///< May be empty.
  std::function<void(AnyBackend&, const AnyUpdate&)> update = {};
  /// If it is offloaded: the back end that has its state, and that `update` takes.
  std::shared_ptr<AnyBackend> host = {};
  bool has_average = false;  ///< Of the weights, as its last state.
};

template <Backend B, OptimizerFor<B> O>
  requires requires(const O optimizer) { optimizer.template erased_for<B>(); }
AnyOptimizer erase_optimizer(const O& optimizer) {
  return optimizer.template erased_for<B>();
}

template <Backend B, OptimizerFor<B> O>
AnyOptimizer erase_optimizer(const O& optimizer) {
  AnyOptimizer any;
  if constexpr (requires { O::name; }) any.name = O::name;
  any.state_count = optimizer.state_count();
  any.needs_norms = requires { requires O::needs_norms; };
  any.has_average = requires { requires O::has_average; };
  any.description = name_and_settings_of(optimizer);
  if constexpr (requires { optimizer.validate(); })
    any.validate = [optimizer] { optimizer.validate(); };
  any.update = [optimizer](AnyBackend& backend, const AnyUpdate& given) {
    Update<B> piece{
        typed<B>(given.weights), typed<B>(given.gradient), {},         given.lr_factor, given.step,
        given.is_bias,           given.decay_factor,       given.norms};
    for (int i = 0; i < max_optimizer_states; ++i) piece.state[i] = typed<B>(given.state[i]);
    const FlushSubnormals flush;
    optimizer.update(native<B>(backend), piece);
  };
  return any;
}

}  // namespace dlpar::detail
