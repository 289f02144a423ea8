// A GPU has no instruction for dividing integers, and kernels that find their place by division
// would spend most of their time on it. This multiplies by the reciprocal instead, in 32 bits.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>

#include <dlpar/backend/cuda/runtime.hpp>
#include <dlpar/core/host_device.hpp>

namespace dlpar::detail::gpu {

struct Division {
  Index quotient;
  Index remainder;
};

class Divisor {
 public:
  /// Nothing may be divided by one that is 0.
  explicit Divisor(Index value)
      : value_(narrow(value)),
        reciprocal_(std::numeric_limits<std::uint32_t>::max() / std::max(value_, 1U)) {}

  /// `number` is from 0 to below 2^32.
  DLPAR_HOST_DEVICE Division divide(Index number) const {
    const auto short_number = static_cast<std::uint32_t>(number);
    // The reciprocal is rounded down, so this is right or one too small.
    const auto guess = static_cast<std::uint32_t>(std::uint64_t{short_number} * reciprocal_ >> 32);
    const std::uint32_t rest = short_number - guess * value_;
    return rest < value_ ? Division{guess, rest} : Division{guess + 1, rest - value_};
  }

 private:
  std::uint32_t value_;
  std::uint32_t reciprocal_;
};

}  // namespace dlpar::detail::gpu
