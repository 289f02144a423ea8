#pragma once

#include <functional>
#include <vector>

#include <dlpar/optim/optimizer.hpp>
#include <dlpar/runtime/sync/gradient_sync.hpp>

namespace dlpar::detail {

/// An optimizer without its type.
template <Backend B>
struct UpdateRule {
  UpdateRule() = default;

  template <OptimizerFor<B> O>
  explicit UpdateRule(const O& optimizer)
      : state_count(optimizer.state_count()),
        needs_norms(requires { requires O::needs_norms; }),
        update(
            [optimizer](B& backend, const Update<B>& piece) { optimizer.update(backend, piece); }) {
    if constexpr (requires { O::name; }) name = O::name;
    if constexpr (requires { optimizer.validate(); }) optimizer.validate();
    if (state_count < 0 || state_count > max_optimizer_states) {
      throw Error(text("an optimizer may have up to ", max_optimizer_states, " states"));
    }
  }

  std::string_view name;
  int state_count = 0;
  bool needs_norms = false;
  std::function<void(B&, const Update<B>&)> update;
};

/// What an update has in common for all its parameters.
struct Pace {
  Index step = 0;
  double lr_factor = 1;
  double gradient_scale = 1;
  double decay_factor = 1;
};

/// A back end and an optimizer, for one thread.
template <Backend B>
class BackendArithmetic final : public Arithmetic {
  using T = typename B::Scalar;

 public:
  BackendArithmetic(const typename B::Options& options, int local_rank,
                    const UpdateRule<B>& update_rule)
      : backend(options, local_rank), rule(update_rule) {}

  void update(const Replica& replica, const Buffer& weights, const Buffer& gradient,
              double lr_factor, Index step) override {
    Update<B> piece{typed(weights),  typed(gradient),           {}, lr_factor, step,
                    replica.is_bias, replica.decays ? 1.0 : 0.0};
    for (int i = 0; i < rule.state_count; ++i) piece.state[i] = typed(replica.states[i]);
    rule.update(backend, piece);
  }

  void scale(const Buffer& values, double factor) override {
    backend.for_each(values.count, ScaleBy<Values<B>>{typed(values), static_cast<T>(factor)});
  }

  void add(Values<B> to, ConstValues<B> more) {
    backend.for_each(std::ssize(to), AddTo<Values<B>, ConstValues<B>>{to, more});
  }

  void copy(Values<B> to, ConstValues<B> from) {
    backend.copy_rows(1, std::ssize(to), from, 0, to, 0);
  }

  Reduction sum() const override { return Reduction::sum<T>(); }

  DeviceStream* stream() override { return backend.stream(); }

  Buffer allocate(Index count) override {
    return Buffer::of(lent_.emplace_back(backend.template allocate<T>(count)).span());
  }

  B backend;
  const UpdateRule<B>& rule;

 private:
  static Values<B> typed(const Buffer& buffer) {
    return Values<B>(reinterpret_cast<T*>(buffer.data), buffer.count);
  }

  std::vector<typename B::template Array<T>> lent_;
};

}  // namespace dlpar::detail
