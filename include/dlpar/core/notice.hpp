#pragma once

#include <cstdio>
#include <string_view>

#include <dlpar/core/printable.hpp>

namespace dlpar::detail {

/// A line on standard error, for what a user must know even if the program prints nothing.
inline void tell_user(std::string_view words) {
  std::fprintf(stderr, "%s\n", printable(words).c_str());
}

}  // namespace dlpar::detail
