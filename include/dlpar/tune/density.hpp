// A kernel density on the unit cube: Gaussian along numbers, Aitchison and Aitken's among choices.
#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>
#include <span>
#include <vector>

#include <dlpar/tune/sampler.hpp>

namespace dlpar::detail {

class Density {
 public:
  /// It borrows both. The bandwidths follow Scott's rule.
  Density(std::span<const tune::Dimension> space, std::span<const tune::Evaluation* const> centres)
      : space_(space), centres_(centres) {
    const double shrink =
        std::pow(static_cast<double>(centres.size()), -1 / static_cast<double>(space.size() + 4));
    for (std::size_t d = 0; d < space.size(); ++d) {
      const double spread = is_choice(d) ? disagreement(d) : 1.06 * deviation(d);
      bandwidths_.push_back(std::max(spread * shrink, least_bandwidth));
    }
  }

  /// Never 0, so that it can be divided by.
  double at(const tune::Point& point) const {
    double sum = 0;
    for (const tune::Evaluation* centre : centres_) {
      double factor = 1;
      double squares = 0;
      for (std::size_t d = 0; d < space_.size(); ++d) {
        const double width = bandwidths_[d];
        if (is_choice(d)) {
          const bool same = space_[d].value_at(point[d]) == space_[d].value_at(centre->point[d]);
          factor *= same ? 1 - width : width / space_[d].high;
        } else {
          const double distance = (point[d] - centre->point[d]) / width;
          factor /= width;
          squares += distance * distance;
        }
      }
      sum += factor * std::exp(-squares / 2);
    }
    return std::max(sum / static_cast<double>(centres_.size()), 1e-32);
  }

  /// With the bandwidths of numbers widened by `widening`.
  tune::Point draw(Random random, double widening) const {
    Index next = 0;
    tune::Point point = centres_[random.below(std::ssize(centres_), next++)]->point;
    const auto uniform = [&] { return fine_uniform(random, next++); };
    for (std::size_t d = 0; d < space_.size(); ++d) {
      if (is_choice(d)) {
        if (uniform() < bandwidths_[d]) point[d] = uniform();
        continue;
      }
      const double centre = point[d];
      const double width = std::min(widening * bandwidths_[d], 10.0);  // Wider is as flat.
      do {
        const double radius = std::sqrt(-2 * std::log(1 - uniform()));
        point[d] = centre + width * radius * std::cos(2 * std::numbers::pi * uniform());
      } while (point[d] < 0 || point[d] > 1);
    }
    return point;
  }

 private:
  static constexpr double least_bandwidth = 1e-3;

  bool is_choice(std::size_t d) const { return space_[d].kind == tune::Dimension::Kind::choice; }

  double deviation(std::size_t d) const {
    const auto count = static_cast<double>(centres_.size());
    double mean = 0;
    for (const tune::Evaluation* centre : centres_) mean += centre->point[d] / count;
    double variance = 0;
    for (const tune::Evaluation* centre : centres_)
      variance += std::pow(centre->point[d] - mean, 2) / count;
    return std::sqrt(variance);
  }

  /// The chance that two centres have different options.
  double disagreement(std::size_t d) const {
    std::vector<double> shares(space_[d].options.size());
    for (const tune::Evaluation* centre : centres_) {
      shares[static_cast<std::size_t>(space_[d].value_at(centre->point[d]))] +=
          1 / static_cast<double>(centres_.size());
    }
    double chance = 1;
    for (const double share : shares) chance -= share * share;
    return chance;
  }

  std::span<const tune::Dimension> space_;
  std::span<const tune::Evaluation* const> centres_;
  std::vector<double> bandwidths_;
};

}  // namespace dlpar::detail
