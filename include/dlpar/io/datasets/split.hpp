#pragma once

#include <cstdint>

namespace dlpar::io {

/// A part of a published dataset.
enum class Split : std::uint8_t { train, test };

}  // namespace dlpar::io
