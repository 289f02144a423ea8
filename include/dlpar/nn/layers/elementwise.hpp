#pragma once

#include <concepts>
#include <memory>

#include <dlpar/nn/layers/activation_stage.hpp>

namespace dlpar {

/// A function of each element, with its derivative. Both take the input:
///
///   Elementwise{[](auto x) { return x * x; }, [](auto x) { return 2 * x; }}
///
/// For a GPU they are structs, whose call operators are `DLPAR_HOST_DEVICE`.
template <std::invocable<float> Function, std::invocable<float> Derivative>
class Elementwise : public detail::MapsElements<Elementwise<Function, Derivative>> {
 public:
  static constexpr std::string_view name = "Elementwise";

  constexpr Elementwise(Function function, Derivative derivative) : both_{function, derivative} {}

  template <Backend B>
  std::unique_ptr<Stage<B>> make_stage(const StageSetup<B>& setup) const {
    return std::make_unique<detail::ActivationStage<B, Both>>(setup, both_);
  }

  // For the library.
  struct Both {
    static constexpr bool is_compute_bound = true;
    Function function;
    Derivative derivative;

    template <std::floating_point T>
    DLPAR_HOST_DEVICE void set(T& y, T& slope, const T& x) const {
      slope = static_cast<T>(derivative(x));
      y = static_cast<T>(function(x));
    }
  };

 private:
  Both both_;
};

}  // namespace dlpar
