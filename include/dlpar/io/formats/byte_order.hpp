#pragma once

#include <bit>
#include <cstdint>
#include <string_view>

namespace dlpar::detail {

/// The unsigned integer in up to 8 `bytes`.
constexpr std::uint64_t unsigned_from(std::string_view bytes,
                                      std::endian order = std::endian::little) {
  std::uint64_t value = 0;
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    const char byte = bytes[order == std::endian::big ? i : bytes.size() - 1 - i];
    value = value << 8 | static_cast<unsigned char>(byte);
  }
  return value;
}

}  // namespace dlpar::detail
