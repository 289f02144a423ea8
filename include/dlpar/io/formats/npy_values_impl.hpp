#pragma once

#include <Eigen/Core>

#include <dlpar/core/number_text.hpp>
#include <dlpar/io/file.hpp>
#include <dlpar/io/formats/npy_values.hpp>

namespace dlpar::detail {

DLPAR_INLINE float NpyRun::widened(NpyHalf half) {
  return static_cast<float>(Eigen::numext::bit_cast<Eigen::half>(static_cast<std::uint16_t>(half)));
}

DLPAR_INLINE void NpyRun::reject_value(std::size_t place, double value) const {
  reject_file(path, "value number ", first + static_cast<Index>(place), " is ", exact_text(value),
              ", which the type that it is read as cannot hold");
}

}  // namespace dlpar::detail
