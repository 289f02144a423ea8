// Layer-wise adaptive rate scaling (You, Gitman and Ginsburg, 2017), for very large batches. It is
// Krizhevsky's rule with each parameter's rate multiplied by
//
//   trust |w| / (|g| + weight_decay |w|),    or by 1 if either norm is zero.
#pragma once

#include <dlpar/core/settings.hpp>
#include <dlpar/optim/krizhevsky_sgd.hpp>

namespace dlpar {

struct Lars {
  static constexpr std::string_view name = "Lars";

  static constexpr bool needs_norms = true;

  double lr = 1;
  double momentum = 0.9;
  double weight_decay = 0;
  double trust = 1e-3;
  bool adapts_biases = true;  ///< If not, they get the plain rate and no decay.

  /// The velocity.
  static constexpr int state_count() { return 1; }

  void validate() const {
    detail::require_not_negative(
        "Lars",
        {{"lr", lr}, {"momentum", momentum}, {"weight_decay", weight_decay}, {"trust", trust}});
  }

  std::string settings() const {
    return detail::list_settings({{"lr", lr},
                                  {"momentum", momentum},
                                  {"weight_decay", weight_decay},
                                  {"trust", trust},
                                  {"adapts_biases", adapts_biases}});
  }

  template <Backend B>
  void update(B& backend, const Update<B>& piece) const {
    const auto [w, g] = piece.norms;
    const bool adapts = (!piece.is_bias || adapts_biases) && w > 0 && g > 0;
    const double local = adapts ? trust * w / (g + weight_decay * piece.decay_factor * w) : 1;
    KrizhevskySgd{lr * local, momentum, weight_decay, adapts_biases}.update(backend, piece);
  }
};

}  // namespace dlpar
