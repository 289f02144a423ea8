// What the two decoders share.
#pragma once

#include <csetjmp>
#include <cstdint>
#include <memory>

#include <dlpar/core/function_ref.hpp>
#include <dlpar/io/file.hpp>
#include <dlpar/io/image/exif.hpp>

namespace dlpar::detail {

/// Rows of pixels, each with its channels side by side.
class DecodedImage {
 public:
  // Left uninitialised, so a header that lies costs only the rows that really follow.
  DecodedImage(Index height, Index width, Index channels)
      : shape_{channels, height, width},
        pixels_(std::make_unique_for_overwrite<std::uint8_t[]>(shape_.elements())) {}

  std::uint8_t* row(Index y) { return pixels_.get() + y * shape_[2] * shape_[0]; }
  void set_orientation(int orientation) { orientation_ = orientation; }

  /// [1 or 3, height, width], upright. A fourth channel is left out.
  TensorView<const std::uint8_t> view() const {
    const Index channels = shape_[0];
    return turned_upright({pixels_.get(), shape_.with(0, std::min<Index>(channels, 3)),
                           Strides{1, shape_[2] * channels, channels}},
                          orientation_);
  }

 private:
  Shape shape_;
  std::unique_ptr<std::uint8_t[]> pixels_;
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
