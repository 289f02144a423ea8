// Reads a JPEG or PNG file. The content says which it is, not the name.
#pragma once

#include <concepts>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>

#include <dlpar/core/compiled.hpp>
#include <dlpar/data/transforms/preprocess.hpp>
#include <dlpar/io/formats/image/limits.hpp>
#include <dlpar/tensor/tensor.hpp>

namespace dlpar {
namespace detail {

template <std::floating_point Scalar>
void read_photo(const std::filesystem::path& path, const ImageTransform& transform,
                std::span<Scalar> input, const Augmentation& augmentation = {},
                Random random = Random());

/// Its size, and a digest of its last bytes.
DLPAR_INLINE std::string photo_fingerprint(const std::filesystem::path& path);

}  // namespace detail

namespace io {

/// [1, height, width] if the file is grey, and else [3, height, width]; turned upright, and
/// laid on a `background` as by an `ImageTransform`.
DLPAR_INLINE Tensor<std::uint8_t> read_image(
    const std::filesystem::path& path, const std::optional<PerChannel>& background = PerChannel{1});

}  // namespace io
}  // namespace dlpar

#ifndef DLPAR_COMPILED
#include <dlpar/io/formats/image/read_image_impl.hpp>
#endif
