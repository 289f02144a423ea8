#pragma once

#include <cstdint>

namespace dlpar::detail {

enum class Purpose : std::uint8_t { train, evaluate, predict };

}  // namespace dlpar::detail
