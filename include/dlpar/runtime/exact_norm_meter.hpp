#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

#include <dlpar/comm/agreement.hpp>
#include <dlpar/comm/collectives/butterfly.hpp>
#include <dlpar/core/finite.hpp>

namespace dlpar::detail {

/// Like `NormMeter`, on the host, with the same bits however the elements are spread. Each square
/// becomes a whole number of 2^-60 of the largest, and whole numbers add up in any order.
class ExactNormMeter {
 public:
  std::span<const double> measure(Group& group, std::span<const Buffer> parts) {
    // Magnitudes are in the order of their bits, with NaN last.
    largest_.clear();
    for (const Buffer& part : parts) {
      std::uint64_t largest = 0;
      for_each(part, [&](double x) {
        largest = std::max(largest, std::bit_cast<std::uint64_t>(std::abs(x)));
      });
      largest_.push_back(largest);
    }
    take_greatest(group, largest_);

    digits_.clear();
    for (std::size_t i = 0; i < parts.size(); ++i) {
      Index high = 0;
      Index low = 0;
      const double factor = std::ldexp(1.0, -exponent(i));
      for_each(is_finite(largest(i)) ? parts[i] : parts[i][{}], [&](double x) {
        const double square = (x * factor) * (x * factor);
        const auto both = static_cast<Index>(square * 0x1p60);
        high += both >> digit_bits;
        low += both & ((Index{1} << digit_bits) - 1);
      });
      digits_.insert(digits_.end(), {high, low});
    }
    Butterfly::all_reduce(group, digits_);

    norms_.clear();
    for (std::size_t i = 0; i < parts.size(); ++i) {
      const double sum = std::ldexp(static_cast<double>(digits_[2 * i]), -digit_bits) +
                         std::ldexp(static_cast<double>(digits_[2 * i + 1]), -2 * digit_bits);
      norms_.push_back(is_finite(largest(i)) ? std::ldexp(std::sqrt(sum), exponent(i))
                                             : largest(i));
    }
    return norms_;
  }

 private:
  static constexpr int digit_bits = 30;  // So 2^33 elements do not overflow.

  template <class Visit>
  static void for_each(const Buffer& part, Visit visit) {
    if (part.count == 0) return;
    visit_reals(part, [&]<class T>(std::span<T> values) {
      for (const T value : values) visit(static_cast<double>(value));
    });
  }

  double largest(std::size_t i) const { return std::bit_cast<double>(largest_[i]); }

  /// Of a power of two above the largest, whose inverse is finite too.
  int exponent(std::size_t i) const {
    constexpr int least = -1000;
    int power = 0;
    if (is_finite(largest(i))) std::frexp(largest(i), &power);
    return std::max(power, least);
  }

  std::vector<std::uint64_t> largest_;
  std::vector<Index> digits_;
  std::vector<double> norms_;
};

}  // namespace dlpar::detail
