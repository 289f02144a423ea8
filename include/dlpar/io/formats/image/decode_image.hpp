// Decodes a JPEG or PNG file. The content says which it is, not the name.
#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include <dlpar/io/formats/image/jpeg.hpp>
#include <dlpar/io/formats/image/limits.hpp>
#include <dlpar/io/formats/image/png.hpp>
#include <dlpar/io/formats/sniff.hpp>

namespace dlpar::detail {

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

struct Decoding {
  std::optional<PerChannel> background = std::nullopt;
  Index bits = 8;
  bool only_check = false;  ///< Then the pixels may be fewer.
  Index max_pixels = io::max_image_pixels;
};

inline DecodedImage decode_image(const std::filesystem::path& path, const Decoding& how) {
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
  if (is_jpeg) return JpegDecoder(path, bytes).decode(how.max_pixels, how.only_check);
  return PngDecoder(path, bytes).decode(how.max_pixels, how.background, how.bits);
}

}  // namespace dlpar::detail
