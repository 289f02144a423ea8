#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include <dlpar/backend/any_backend.hpp>
#include <dlpar/comm/collectives/butterfly.hpp>
#include <dlpar/core/finite.hpp>

namespace dlpar::detail {

/// The norms of tensors whose elements are spread over a group, as a rule in one reduction. All
/// ranks get the same bits.
class NormMeter {
 public:
  /// Collective. Every element must be among the `parts` of exactly one rank.
  std::span<const double> measure(AnyBackend& backend, Group& group,
                                  std::span<const Buffer> parts) {
    sum_squares(backend, group, parts, 0);
    norms_.clear();
    for (const double square : squares_) norms_.push_back(std::sqrt(square));
    if (std::all_of(squares_.begin(), squares_.end(), is_finite<double>)) return norms_;

    // Squares overflow long before norms do. After this factor the largest scalar's has room.
    const int exponent = -backend.max_exponent * 5 / 8;
    sum_squares(backend, group, parts, exponent);
    for (std::size_t i = 0; i < norms_.size(); ++i) {
      if (!is_finite(norms_[i])) norms_[i] = std::ldexp(std::sqrt(squares_[i]), -exponent);
    }
    return norms_;
  }

 private:
  static Index runs_in(const Buffer& part) {
    return ceil_div(part.count, AnyBackend::run_of_squares);
  }

  /// The back end sums short runs, and those sums are added here.
  void sum_squares(AnyBackend& backend, Group& group, std::span<const Buffer> parts, int exponent) {
    Index runs = 0;
    for (const Buffer& part : parts) runs += runs_in(part);
    const Buffer sums = partial_sums_.at_least(backend, runs, backend.scalar);
    Index next = 0;
    for (const Buffer& part : parts) {
      backend.sum_squares(part, exponent, sums[{next, next + runs_in(part)}]);
      next += runs_in(part);
    }
    squares_.clear();
    backend.read(sums, [&](const Buffer& host) {
      next = 0;
      for (const Buffer& part : parts) {
        double& square = squares_.emplace_back();
        for (Index i = 0; i < runs_in(part); ++i) square += real_at(host, next++);
      }
    });
    Butterfly::all_reduce(group, squares_);
  }

  GrowingMemory partial_sums_;
  std::vector<double> squares_;
  std::vector<double> norms_;
};

}  // namespace dlpar::detail
