#pragma once

#include <dlpar/core/index.hpp>

namespace dlpar::io {

inline constexpr Index max_image_pixels = Index{1} << 28;
inline constexpr Index max_image_bytes = Index{1} << 30;

}  // namespace dlpar::io
