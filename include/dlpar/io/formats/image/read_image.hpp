// Reads a JPEG or PNG file. The content says which it is, not the name.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <dlpar/data/transforms/preprocess.hpp>
#include <dlpar/io/formats/image/jpeg.hpp>
#include <dlpar/io/formats/image/png.hpp>
#include <dlpar/io/formats/sniff.hpp>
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

template <std::floating_point Scalar>
void read_photo(const std::filesystem::path& path, const ImageTransform& transform,
                std::span<Scalar> input, const Augmentation& augmentation = {},
                Random random = Random()) {
  const DecodedImage image = decode_image(path, {transform.background, transform.bits});
  if (image.has_16_bits()) {
    transform_image(image.view<std::uint16_t>(), transform, input, augmentation, random);
  } else {
    transform_image(image.view(), transform, input, augmentation, random);
  }
}

/// Its size, and a digest of its last bytes.
inline std::string photo_fingerprint(const std::filesystem::path& path) try {
  const InputFile file(path);
  std::vector<std::uint8_t> tail(std::min<Index>(file.size(), 1024));
  file.read(file.size() - std::ssize(tail), std::as_writable_bytes(std::span(tail)));
  std::uint64_t digest = 0;
  for (const std::uint8_t byte : tail) digest = Random(digest).bits(byte);
  return text(file.size(), ' ', digest);
} catch (const FileError&) {
  return "unreadable";  // Reading it will say why.
}

}  // namespace detail

namespace io {

/// [1, height, width] if the file is grey, and else [3, height, width]; turned upright, and
/// laid on a `background` as by an `ImageTransform`.
inline Tensor<std::uint8_t> read_image(const std::filesystem::path& path,
                                       const std::optional<PerChannel>& background = PerChannel{
                                           1}) {
  if (background) detail::require_colour(*background);
  return Tensor<std::uint8_t>(detail::decode_image(path, {background}).view());
}

}  // namespace io
}  // namespace dlpar
