#pragma once

#include <cstdint>

#include <dlpar/core/index.hpp>

namespace dlpar {

/// A place in a vocabulary.
using Token = std::int32_t;

/// A network's inputs are scalars, and `float` holds no more whole numbers than these.
inline constexpr Index max_vocabulary = Index{1} << 24;

}  // namespace dlpar
