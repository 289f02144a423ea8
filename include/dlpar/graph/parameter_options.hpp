#pragma once

#include <string>
#include <utility>
#include <vector>

namespace dlpar {

/// A pattern stands for the parameter of that name, or for all in the layer or block of that name.
/// In it, `*` is any text. The last pattern that fits decides, and one that starts with `!` takes
/// out: `{"*", "!fc"}` is all but `fc`.
struct ParameterOptions {
  std::vector<std::string> frozen = {};  ///< Running statistics among them stay as they are too.
  std::vector<std::string> without_decay = {};
  bool decays_biases = true;  ///< Biases, and the weights of normalisations.
  /// On the optimizer's rate, as in `{{"*", 0.1}, {"fc", 1}}`.
  std::vector<std::pair<std::string, double>> lr_factors = {};
};

}  // namespace dlpar
