#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include <dlpar/io/atomic_file.hpp>
#include <dlpar/tensor/view.hpp>

#include <png.h>

namespace dlpar::io {

/// [1, height, width] or [3, height, width], as `read_image` gives it.
inline void save_png(const std::filesystem::path& path, TensorView<const std::uint8_t> image) {
  constexpr Index longest_side = 1'000'000;  // libpng's own limit
  const Shape& shape = image.shape();
  if (shape.rank() != 3 || (shape[0] != 1 && shape[0] != 3) || image.size() == 0 ||
      std::max(shape[1], shape[2]) > longest_side)
    throw ShapeError(detail::text(
        "save_png: an image is [1 or 3, height, width], with sides from 1 to a million, not ",
        shape));
  std::vector<std::uint8_t> pixels;
  image.transpose(0, 1).transpose(1, 2).for_each(
      [&](std::uint8_t value) { pixels.push_back(value); });
  png_image header{};
  header.version = PNG_IMAGE_VERSION;
  header.height = static_cast<png_uint_32>(shape[1]);
  header.width = static_cast<png_uint_32>(shape[2]);
  header.format = shape[0] == 1 ? PNG_FORMAT_GRAY : PNG_FORMAT_RGB;
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(header);
  std::string bytes(size, '\0');
  if (png_image_write_to_memory(&header, bytes.data(), &size, 0, pixels.data(), 0, nullptr) == 0)
    detail::reject_file(path, std::string_view(header.message));
  save_text(path, std::string_view(bytes).substr(0, size));
}

}  // namespace dlpar::io
