// What the two decoders share.
#pragma once

#include <array>
#include <cmath>
#include <csetjmp>
#include <cstdint>
#include <memory>

#include <dlpar/core/function_ref.hpp>
#include <dlpar/data/transforms/normalisation.hpp>
#include <dlpar/data/transforms/resample.hpp>
#include <dlpar/io/file.hpp>
#include <dlpar/io/formats/image/exif.hpp>

namespace dlpar::detail {

/// Rows of pixels, each with its channels side by side.
class DecodedImage {
 public:
  // Left uninitialised, so a header that lies costs only the rows that really follow.
  DecodedImage(Index height, Index width, Index channels, bool has_16_bits = false)
      : shape_{channels, height, width},
        bytes_(has_16_bits ? 2 : 1),
        pixels_(std::make_unique_for_overwrite<std::uint16_t[]>(
            ceil_div(shape_.elements() * bytes_, 2))) {}

  bool has_16_bits() const { return bytes_ == 2; }
  std::uint8_t* row(Index y) { return pixels<std::uint8_t>() + y * shape_[2] * shape_[0] * bytes_; }
  void set_orientation(int orientation) { orientation_ = orientation; }

  /// The last channel is alpha.
  void lay_on(const PerChannel& background) {
    has_16_bits() ? blend<std::uint16_t>(background) : blend<std::uint8_t>(background);
  }

  /// [1 or 3, height, width], upright. A second or fourth channel is left out.
  template <Pixel P = std::uint8_t>
  TensorView<const P> view() const {
    const Index channels = shape_[0];
    return turned_upright<P>({pixels<P>(), shape_.with(0, channels < 3 ? 1 : 3),
                              Strides{1, shape_[2] * channels, channels}},
                             orientation_);
  }

 private:
  template <Pixel P>
  P* pixels() const {
    return reinterpret_cast<P*>(pixels_.get());
  }

  template <Pixel P>
  void blend(const PerChannel& background) {
    constexpr std::uint32_t opaque = brightest<P>;
    const Index colours = shape_[0] - 1;
    std::array<std::uint32_t, 3> behind{};
    for (Index c = 0; c < colours; ++c)
      behind[c] = static_cast<std::uint32_t>(std::lround(background[c] * opaque));
    P* const end = pixels<P>() + shape_.elements();
    for (P* pixel = pixels<P>(); pixel != end; pixel += colours + 1) {
      const std::uint32_t alpha = pixel[colours];
      if (alpha == opaque) continue;
      for (Index c = 0; c < colours; ++c)
        pixel[c] =
            static_cast<P>((pixel[c] * alpha + behind[c] * (opaque - alpha) + opaque / 2) / opaque);
    }
  }

  Shape shape_;
  Index bytes_;  // of one channel of a pixel
  std::unique_ptr<std::uint16_t[]> pixels_;
  int orientation_ = upright;
};

inline void require_pixels(const std::filesystem::path& path, Index height, Index width,
                           Index max_pixels) {
  if (height * width <= max_pixels) return;
  reject_file(path, "has ", width, " by ", height, " pixels; the limit is ", max_pixels, " in all");
}

/// The C libraries report an error by a long jump, since an exception may not pass through them.
/// It skips destructors, so `calls` must create nothing that has one.
[[gnu::noinline]] inline bool finishes_without_jump(std::jmp_buf& landing,
                                                    FunctionRef<void()> calls) {
  if (setjmp(landing) != 0) return false;
  calls();
  return true;
}

}  // namespace dlpar::detail
