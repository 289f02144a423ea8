#pragma once

#include <algorithm>
#include <vector>

#include <dlpar/data/transforms/transform_image.hpp>
#include <dlpar/io/formats/image/decode_image.hpp>
#include <dlpar/io/formats/image/read_image.hpp>

namespace dlpar {

namespace detail {

template <std::floating_point Scalar>
void read_photo(const std::filesystem::path& path, const ImageTransform& transform,
                std::span<Scalar> input, const Augmentation& augmentation, Random random) {
  const DecodedImage image = decode_image(path, {transform.background, transform.bits});
  if (image.has_16_bits()) {
    transform_image(image.view<std::uint16_t>(), transform, input, augmentation, random);
  } else {
    transform_image(image.view(), transform, input, augmentation, random);
  }
}

DLPAR_INLINE std::string photo_fingerprint(const std::filesystem::path& path) try {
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

DLPAR_INLINE Tensor<std::uint8_t> read_image(const std::filesystem::path& path,
                                             const std::optional<PerChannel>& background) {
  if (background) detail::require_colour(*background);
  return Tensor<std::uint8_t>(detail::decode_image(path, {background}).view());
}

}  // namespace io

}  // namespace dlpar
