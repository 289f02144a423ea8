#pragma once

#include <dlpar/data/transforms/preprocess.hpp>
#include <dlpar/data/transforms/transform_image.hpp>

namespace dlpar {

template <std::floating_point Scalar>
void preprocess(const ImageView& image, const ImageTransform& transform, std::span<Scalar> output,
                const Augmentation& augmentation, Random random) {
  detail::transform_image(image, transform, output, augmentation, random);
}

}  // namespace dlpar
