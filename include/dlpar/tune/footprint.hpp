#pragma once

#include <algorithm>
#include <functional>
#include <string>

#include <dlpar/tune/dimension.hpp>

namespace dlpar::tune {

/// What serving one batch takes.
struct Footprint {
  double seconds = 0;
  double memory_bytes = 0;

  bool operator==(const Footprint&) const = default;
};

}  // namespace dlpar::tune

namespace dlpar::detail {

/// A `tune::Budget` and the networks that it is for, without their types.
struct Constraint {
  std::string use = {};        ///< "a batch of 1 on a100"
  tune::Footprint limit = {};  ///< 0 is none.
  double headroom = 0;
  std::function<tune::Footprint(const tune::Point&)> predict = {};

  explicit operator bool() const { return static_cast<bool>(predict); }

  /// The greater of the shares of the two limits.
  double share_taken_by(const tune::Footprint& footprint) const {
    return std::max(limit.seconds > 0 ? footprint.seconds / limit.seconds : 0,
                    limit.memory_bytes > 0 ? footprint.memory_bytes / limit.memory_bytes : 0);
  }
};

/// "1.5 ms and 20 MB", without what is 0.
inline std::string describe(const tune::Footprint& footprint) {
  const bool has_time = footprint.seconds > 0;
  const bool has_memory = footprint.memory_bytes > 0;
  return text(has_time ? short_text(1e3 * footprint.seconds, 3) + " ms" : "",
              has_time && has_memory ? " and " : "",
              has_memory ? short_text(footprint.memory_bytes / 1e6, 3) + " MB" : "");
}

}  // namespace dlpar::detail
