// Random changes to a training image. Each is drawn from a key, so any worker draws the same.
#pragma once

#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstring>
#include <span>
#include <type_traits>

#include <dlpar/core/random.hpp>
#include <dlpar/core/shape.hpp>

namespace dlpar {

struct Augmentation {
  /// Mirrors left and right, half of the time.
  bool flip = false;
  /// Moves by up to this many pixels along each axis and fills with 0: a padded random crop.
  Index shift = 0;
  /// Resizes a random part of the photo to the output, instead of taking its centre.
  bool resized_crop = false;
  /// That part covers at least this much of the photo,
  double min_area = 0.08;
  /// and neither of its sides is more than this times the other.
  double max_aspect = 4.0 / 3;

  /// For outputs of that size.
  void validate(Index height, Index width) const {
    if (shift < 0 || (shift > 0 && shift >= std::min(height, width))) {
      throw Error(detail::text("Augmentation: a shift of ", shift, " does not fit images of ",
                               height, " by ", width));
    }
    if (!(min_area > 0 && min_area <= 1)) {
      throw Error(detail::text("Augmentation: min_area must be in (0, 1], not ", min_area));
    }
    if (!(max_aspect >= 1 && max_aspect <= 100)) {
      throw Error(detail::text("Augmentation: max_aspect must be in [1, 100], not ", max_aspect));
    }
  }
};

namespace detail {

struct ImagePart {
  Range rows;
  Range columns;
};

/// The area is uniform and the aspect ratio log-uniform. After ten draws that do not fit, it is the
/// largest centred part of an allowed ratio.
inline ImagePart draw_image_part(const Augmentation& how, Index height, Index width, Random key) {
  const Random random = key.fork(0);
  const auto side = [](double length) { return std::max<Index>(std::llround(length), 1); };
  for (Index attempt = 0; attempt < 10; ++attempt) {
    const Random draw = random.fork(attempt);
    const double area =
        static_cast<double>(height * width) * (how.min_area + (1 - how.min_area) * draw.uniform(0));
    const double aspect = std::pow(how.max_aspect, 2.0 * draw.uniform(1) - 1);
    const Index rows = side(std::sqrt(area / aspect));
    const Index columns = side(std::sqrt(area * aspect));
    if (rows > height || columns > width) continue;
    const Index top = draw.below(height - rows + 1, 2);
    const Index left = draw.below(width - columns + 1, 3);
    return {{top, top + rows}, {left, left + columns}};
  }
  const Index rows = std::min(height, side(static_cast<double>(width) * how.max_aspect));
  const Index columns = std::min(width, side(static_cast<double>(height) * how.max_aspect));
  const Index top = (height - rows) / 2;
  const Index left = (width - columns) / 2;
  return {{top, top + rows}, {left, left + columns}};
}

/// Moves `values` towards their end by `distance`, which may be negative, and fills with 0.
template <class Scalar>
  requires std::is_arithmetic_v<Scalar>
void slide(std::span<Scalar> values, Index distance) {
  if (distance == 0) return;
  const Index gap = std::abs(distance);
  const Index kept = std::ssize(values) - gap;
  Scalar* const first = values.data();
  std::memmove(first + (distance > 0 ? gap : 0), first + (distance > 0 ? 0 : gap),
               kept * sizeof(Scalar));
  std::fill_n(first + (distance > 0 ? 0 : kept), gap, Scalar{0});
}

/// In place, on planes of `height` by `width`.
template <class Scalar>
  requires std::is_arithmetic_v<Scalar>
void flip_and_shift(const Augmentation& how, std::span<Scalar> image, Index height, Index width,
                    Random key) {
  const Random random = key.fork(1);
  const bool flip = how.flip && random.below(2, 0) == 1;
  const Index down = random.below(2 * how.shift + 1, 1) - how.shift;
  const Index right = random.below(2 * how.shift + 1, 2) - how.shift;
  for (Index first = 0; first < std::ssize(image); first += height * width) {
    slide(image.subspan(first, height * width), down * width);
  }
  for (Index first = 0; first < std::ssize(image); first += width) {
    const std::span<Scalar> row = image.subspan(first, width);
    if (flip) std::reverse(row.begin(), row.end());
    slide(row, right);
  }
}

}  // namespace detail
}  // namespace dlpar
