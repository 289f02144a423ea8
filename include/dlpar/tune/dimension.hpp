// What samplers, journals and reports know of a space: a unit cube with a name for each side.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include <dlpar/core/error.hpp>
#include <dlpar/core/finite.hpp>
#include <dlpar/core/index.hpp>
#include <dlpar/core/number_text.hpp>

namespace dlpar::tune {

/// A coordinate from 0 to 1 for each dimension.
using Point = std::vector<double>;

struct Dimension {
  enum class Kind : std::uint8_t { uniform, log_uniform, integer, choice };

  std::string name;
  Kind kind = Kind::uniform;
  double low = 0;  ///< Both ends are included. A choice counts its options from 0.
  double high = 1;
  std::vector<std::string> options = {};

  bool operator==(const Dimension&) const = default;

  double value_at(double coordinate) const {
    if (kind == Kind::uniform) return std::lerp(low, high, coordinate);
    if (kind == Kind::log_uniform)
      return std::clamp(std::exp(std::lerp(std::log(low), std::log(high), coordinate)), low, high);
    return low + std::min(std::floor(coordinate * (high - low + 1)), high - low);
  }

  /// The inverse of `value_at`, for a value from `low` to `high`.
  double coordinate_of(double value) const {
    if (kind == Kind::integer || kind == Kind::choice)
      return (value - low + 0.5) / (high - low + 1);
    if (low == high) return 0.5;
    if (kind == Kind::uniform) return (value - low) / (high - low);
    return (std::log(value) - std::log(low)) / (std::log(high) - std::log(low));
  }

  /// With every digit.
  std::string text_at(double coordinate) const {
    const double value = value_at(coordinate);
    if (kind == Kind::choice) return options[static_cast<std::size_t>(value)];
    return kind == Kind::integer ? detail::text(static_cast<Index>(value))
                                 : detail::exact_text(value);
  }

  /// With three digits.
  std::string short_text_at(double coordinate) const {
    const bool is_real = kind == Kind::uniform || kind == Kind::log_uniform;
    return is_real ? detail::short_text(value_at(coordinate), 3) : text_at(coordinate);
  }
};

}  // namespace dlpar::tune

namespace dlpar::detail {

inline void validate(const tune::Dimension& side) {
  using Kind = tune::Dimension::Kind;
  const auto require = [&](bool holds, const char* complaint) {
    if (!holds) throw Error(text("the setting \"", side.name, "\" ", complaint));
  };
  require(!side.name.empty(), "needs a name");
  require(side.kind != Kind::choice || !side.options.empty(), "has no options");
  require(is_finite(side.high - side.low), "needs finite ends");
  require(side.low <= side.high, "has its low end above its high end");
  require(side.kind != Kind::log_uniform || side.low > 0, "is logarithmic, so it must be positive");
  require(side.kind != Kind::integer || std::max(-side.low, side.high) <= 1e15,
          "must stay within 10^15");
}

inline bool is_point(const tune::Point& point, std::size_t dimensions) {
  return point.size() == dimensions &&
         std::all_of(point.begin(), point.end(), [](double x) { return x >= 0 && x <= 1; });
}

}  // namespace dlpar::detail
