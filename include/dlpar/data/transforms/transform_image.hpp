// The steps of an ImageTransform, for pixels of 8 or 16 bits.
#pragma once

#include <algorithm>
#include <concepts>
#include <span>
#include <type_traits>

#include <dlpar/data/adaptor.hpp>
#include <dlpar/data/transforms/image_transform.hpp>
#include <dlpar/data/transforms/resample.hpp>

namespace dlpar::detail {

/// Along one axis: the length after resizing, and where the output starts in that. It starts
/// before 0 if it is the longer.
struct AxisCrop {
  Index length;
  Index start;

  /// Halves go to the even neighbour.
  static AxisCrop centred(Index length, Index output) {
    const Index spare = length - output;
    return {length, spare / 2 + (spare % 4 == 3 ? 1 : 0)};
  }

  Range visible(Index output) const { return overlap({start, start + output}, {0, length}); }
};

/// As [height, width].
inline Shape resized_size(const ImageTransform& how, Index height, Index width) {
  if (how.resize == Resize::none) return {height, width};
  const Index rows = how.resize_to > 0 ? how.resize_to : how.height;
  const Index columns = how.resize_to > 0 ? how.resize_to : how.width;
  if (how.resize == Resize::stretch) return {rows, columns};
  if (rows * width >= columns * height) return {rows, rows * width / height};
  return {columns * height / width, columns};
}

/// Luma by the weights of ITU-R BT.601, in 16 bits.
template <class P>
auto to_grey(const TensorView<P>& rgb) {
  using Grey = std::remove_const_t<P>;
  Tensor<Grey> grey(rgb.shape().with(0, 1));
  Grey* next = grey.data();
  for (Index y = 0; y < rgb.shape()[1]; ++y) {
    for (Index x = 0; x < rgb.shape()[2]; ++x) {
      const unsigned luma = 19595U * rgb(0, y, x) + 38470U * rgb(1, y, x) + 7471U * rgb(2, y, x);
      *next++ = static_cast<Grey>((luma + (1 << 15)) >> 16);
    }
  }
  return grey;
}

/// Writes numbers from 0 to 1.
template <Pixel P, std::floating_point Scalar>
void resize_and_crop(const ImageTransform& how, const TensorView<const P>& image, AxisCrop down,
                     AxisCrop across, std::span<Scalar> output) {
  const Range rows = down.visible(how.height);
  const Range columns = across.visible(how.width);
  const AxisFilter vertical(how.interpolation, image.shape()[1], down.length, rows);
  const AxisFilter horizontal(how.interpolation, image.shape()[2], across.length, columns);
  const Tensor<P> grey = how.channels < image.shape()[0] ? to_grey(image) : Tensor<P>();
  const Tensor<P> resized =
      resample<P>(grey.size() > 0 ? grey.view() : image, vertical, horizontal);

  std::fill(output.begin(), output.end(), Scalar{0});
  const TensorView<Scalar> planes(output.data(), how.output_shape());
  for (Index channel = 0; channel < how.channels; ++channel) {
    for (Index row = 0; row < rows.size(); ++row) {
      const P* const in = &resized(channel % resized.shape()[0], row, 0);
      std::transform(in, in + columns.size(),
                     &planes(channel, rows.begin - down.start + row, columns.begin - across.start),
                     [](P pixel) { return static_cast<Scalar>(pixel) / brightest<P>; });
    }
  }
}

template <Pixel P, std::floating_point Scalar>
void transform_image(const TensorView<const P>& image, const ImageTransform& transform,
                     std::span<Scalar> output, const Augmentation& augmentation, Random random) {
  transform.validate();
  augmentation.validate(transform.height, transform.width);
  require_room(std::ssize(output), transform.output_shape());
  const Shape& shape = image.shape();
  if (shape.rank() != 3 || (shape[0] != 1 && shape[0] != 3) || image.size() == 0) {
    throw ShapeError(text("an image must be [1 or 3, height, width], not ", shape));
  }

  if (augmentation.resized_crop) {
    const auto part = draw_image_part(augmentation, shape[1], shape[2], random);
    resize_and_crop(transform, image.slice(1, part.rows).slice(2, part.columns),
                    {transform.height, 0}, {transform.width, 0}, output);
  } else {
    const Shape size = resized_size(transform, shape[1], shape[2]);
    resize_and_crop(transform, image, AxisCrop::centred(size[0], transform.height),
                    AxisCrop::centred(size[1], transform.width), output);
  }
  flip_and_shift(augmentation, output, transform.height, transform.width, random);
  transform.normalisation().apply(output, transform.channels);
}

}  // namespace dlpar::detail
