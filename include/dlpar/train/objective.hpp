#pragma once

#include <functional>
#include <span>

#include <dlpar/nn/losses/loss.hpp>

namespace dlpar::detail {

/// A loss without its type.
template <Backend B, class Target>
struct Objective {
  Objective() = default;

  template <LossFor<B> L>
  Objective(const L& loss, const Shape& output)
      : target_shape(loss.target_shape(output)),
        takes_split_outputs(requires { requires L::takes_split_outputs; }),
        has_accuracy(!requires { requires !L::has_accuracy; }),
        evaluate(
            [loss](B& backend, const LossPass<B, Target>& pass) { loss.evaluate(backend, pass); }) {
    if constexpr (requires { loss.check_target(output, std::span<const Target>{}); }) {
      check = [loss, output](std::span<const Target> target) { loss.check_target(output, target); };
    }
  }

  Shape target_shape;
  bool takes_split_outputs = false;
  bool has_accuracy = false;
  std::function<void(B&, const LossPass<B, Target>&)> evaluate;
  std::function<void(std::span<const Target>)> check;
};

}  // namespace dlpar::detail
