#pragma once

#include <functional>

#include <dlpar/comm/exchange/exchange.hpp>
#include <dlpar/optim/optimizer.hpp>

namespace dlpar::detail {

/// An optimizer without its type, and the step that it is taking.
template <Backend B>
struct UpdateRule {
  template <OptimizerFor<B> O>
  explicit UpdateRule(const O& optimizer)
      : state_count(optimizer.state_count()),
        update(
            [optimizer](B& backend, const Update<B>& piece) { optimizer.update(backend, piece); }) {
    if constexpr (requires { optimizer.validate(); }) optimizer.validate();
    if (state_count < 0 || state_count > max_optimizer_states) {
      throw Error(text("an optimizer may have up to ", max_optimizer_states, " states"));
    }
  }

  int state_count;
  std::function<void(B&, const Update<B>&)> update;
  double lr_factor = 1;
};

/// Lets an exchange use a back end and an optimizer.
template <Backend B>
class BackendArithmetic final : public Arithmetic {
  using T = typename B::Scalar;

 public:
  BackendArithmetic(B& backend, const UpdateRule<B>& rule) : backend_(backend), rule_(rule) {}

  void update(const Replica& replica, const Buffer& weights, const Buffer& gradient,
              double lr_factor) override {
    Update<B> piece{
        .weights = weights.as<T>(), .gradient = gradient.as<T>(), .lr_factor = lr_factor};
    for (int i = 0; i < rule_.state_count; ++i) piece.state[i] = replica.states[i].as<T>();
    rule_.update(backend_, piece);
  }

  void scale(const Buffer& values, double factor) override {
    backend_.for_each(values.count, [all = Values<B>(values.as<T>()),
                                     by = static_cast<T>(factor)](Index i) { all[i] *= by; });
  }

  Reduction sum() const override { return Reduction::sum<T>(); }

 private:
  B& backend_;
  const UpdateRule<B>& rule_;
};

}  // namespace dlpar::detail
