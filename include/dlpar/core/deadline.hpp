#pragma once

#include <chrono>

namespace dlpar {

inline constexpr std::chrono::milliseconds default_deadline = std::chrono::minutes(10);

}  // namespace dlpar
