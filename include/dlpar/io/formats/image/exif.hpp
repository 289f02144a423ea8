// A camera stores pixels as its sensor lies, and notes in EXIF data how to turn them. That data is
// a TIFF file: a byte order, the number 42, and the offset of a list of 12-byte entries.
#pragma once

#include <bit>
#include <cstdint>
#include <string_view>

#include <dlpar/io/formats/byte_order.hpp>
#include <dlpar/tensor/view.hpp>

namespace dlpar::detail {

inline constexpr int upright = 1;
inline constexpr std::string_view exif_prefix("Exif\0\0", 6);

/// From 1 to 8. Damaged data counts as upright, as it does for viewers.
constexpr int exif_orientation(std::string_view tiff) {
  if (tiff.starts_with(exif_prefix)) tiff.remove_prefix(exif_prefix.size());
  if (!tiff.starts_with("II") && !tiff.starts_with("MM")) return upright;
  const std::endian order = tiff[0] == 'I' ? std::endian::little : std::endian::big;
  const auto number = [&](std::uint64_t at, std::uint64_t size) {
    return at + size <= tiff.size() ? unsigned_from(tiff.substr(at, size), order) : 0;
  };
  constexpr std::uint64_t orientation_tag = 0x0112;
  constexpr std::uint64_t long_type = 4;
  const std::uint64_t list = number(4, 4);
  const std::uint64_t end = list + 2 + 12 * number(list, 2);
  for (std::uint64_t entry = list + 2; entry < end && entry < tiff.size(); entry += 12) {
    if (number(entry, 2) != orientation_tag) continue;
    const std::uint64_t value = number(entry + 8, number(entry + 2, 2) == long_type ? 4 : 2);
    return value >= 1 && value <= 8 ? static_cast<int>(value) : upright;
  }
  return upright;
}

/// `stored` is [channels, height, width]. Only the strides change.
template <class P>
TensorView<const P> turned_upright(const TensorView<const P>& stored, int orientation) {
  const TensorView<const P> image = orientation >= 5 ? stored.transpose(1, 2) : stored;
  const P* first = image.data();
  Strides strides{image.stride(0), image.stride(1), image.stride(2)};
  const auto mirror = [&](int axis) {
    first += (image.shape()[axis] - 1) * strides[axis];
    strides[axis] = -strides[axis];
  };
  // The eight are four mirrorings, without and with a transposition.
  const int mirroring = (orientation - 1) % 4;
  if (mirroring == 1 || mirroring == 2) mirror(2);
  if (mirroring >= 2) mirror(1);
  return {first, image.shape(), strides};
}

}  // namespace dlpar::detail
