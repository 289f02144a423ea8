// Applies an ImageTransform to an image in memory.
#pragma once

#include <concepts>
#include <cstdint>
#include <span>

#include <dlpar/data/adaptor.hpp>
#include <dlpar/data/transforms/image_transform.hpp>
#include <dlpar/tensor/tensor.hpp>

namespace dlpar {

/// [1 or 3, height, width], with any strides.
using ImageView = TensorView<const std::uint8_t>;

/// Fills `output`, which has room for `transform.output_shape()`. An `augmentation` is drawn from
/// `random`, and comes before the normalisation.
template <std::floating_point Scalar>
void preprocess(const ImageView& image, const ImageTransform& transform, std::span<Scalar> output,
                const Augmentation& augmentation = {}, Random random = Random());

}  // namespace dlpar

#ifndef DLPAR_COMPILED
#include <dlpar/data/transforms/preprocess_impl.hpp>
#endif
