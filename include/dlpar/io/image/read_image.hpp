// Reads a JPEG or PNG file. The content says which it is, not the name.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>

#include <dlpar/io/image/jpeg.hpp>
#include <dlpar/io/image/png.hpp>
#include <dlpar/io/sniff.hpp>
#include <dlpar/tensor/tensor.hpp>

namespace dlpar {
namespace io {

inline constexpr Index max_image_pixels = Index{1} << 28;
inline constexpr Index max_image_bytes = Index{1} << 30;

}  // namespace io

namespace detail {

/// `guess_content`, and pictures that were renamed instead of converted.
constexpr std::string_view guess_picture(std::string_view head) {
  if (head.starts_with("RIFF")) return "; it looks like WebP, so convert it";
  if (head.starts_with("GIF8")) return "; it looks like GIF, so convert it";
  if (head.starts_with("BM")) return "; it looks like BMP, so convert it";
  if (head.starts_with("II*") || head.starts_with("MM"))
    return "; it looks like TIFF, so convert it";
  if (head.find("ftyp") == 4) return "; it looks like HEIC or AVIF, so convert it";
  return guess_content(head);
}

/// If `only_check`, the pixels may be fewer.
inline DecodedImage decode_image(const std::filesystem::path& path, bool only_check = false,
                                 Index max_pixels = io::max_image_pixels) {
  const InputFile file(path);
  if (file.size() == 0) reject_file(path, "is empty");
  if (file.size() > io::max_image_bytes) {
    reject_file(path, "has ", file.size(), " bytes; the limit is ", io::max_image_bytes);
  }
  std::string bytes(std::min<Index>(file.size(), 16), '\0');
  file.read(0, std::as_writable_bytes(std::span(bytes)));
  const bool is_jpeg = bytes.starts_with("\xFF\xD8");
  if (!is_jpeg && !bytes.starts_with("\x89PNG")) {
    reject_file(path, "is neither JPEG nor PNG", guess_picture(bytes));
  }
  bytes.resize(file.size());
  file.read(0, std::as_writable_bytes(std::span(bytes)));
  if (is_jpeg) return JpegDecoder(path, bytes).decode(max_pixels, only_check);
  return PngDecoder(path, bytes).decode(max_pixels);
}

}  // namespace detail

namespace io {

/// [1, height, width] if the file is grey, and else [3, height, width]; turned upright.
inline Tensor<std::uint8_t> read_image(const std::filesystem::path& path) {
  return Tensor<std::uint8_t>(detail::decode_image(path).view());
}

}  // namespace io
}  // namespace dlpar
