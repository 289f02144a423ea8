#pragma once

#include <span>
#include <string>
#include <vector>

#include <dlpar/core/compiled.hpp>
#include <dlpar/tune/sampler.hpp>

namespace dlpar::tune {

/// The sampler of Falkner, Klein and Hutter (2018). At the greatest resource with enough results it
/// fits a density to the good ones and another to the rest, and proposes where their ratio is high.
struct Bohb {
  double good_share = 0.15;
  double random_share = 1.0 / 3;  ///< Of the proposals, which keeps a wrong model from ruling.
  Index candidates = 64;
  double widening = 3;  ///< Of the good density, when candidates are drawn from it.
  Index parallel = 8;   ///< See `LearningSampler`.

  std::string name() const;

  Point propose(std::span<const Dimension> space, std::span<const Evaluation* const> known,
                Random random) const;

 private:
  static std::vector<const Evaluation*> ranked_at_one_resource(
      std::span<const Evaluation* const> known, Index enough);
};

}  // namespace dlpar::tune

#ifndef DLPAR_COMPILED
#include <dlpar/tune/bohb_impl.hpp>
#endif
