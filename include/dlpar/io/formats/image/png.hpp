// Decodes PNG files with libpng, to grey or RGB. Gamma and profiles are ignored.
#pragma once

#include <png.h>

#include <array>
#include <bit>
#include <csetjmp>
#include <cstdio>
#include <cstring>
#include <new>
#include <optional>
#include <string_view>

#include <dlpar/io/formats/image/decoded.hpp>

namespace dlpar::detail {

/// Borrows the path and the bytes.
class PngDecoder {
 public:
  /// libpng allocates whole rows before it has seen a pixel.
  static constexpr Index max_side = 1'000'000;

  PngDecoder(const std::filesystem::path& path, std::string_view bytes)
      : path_(path), unread_(bytes) {}

  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;
  ~PngDecoder() { png_destroy_read_struct(&png_, &info_, nullptr); }

  DecodedImage decode(Index max_pixels, const std::optional<PerChannel>& background, Index bits) {
    guarded([&] {
      png_ = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, &on_error, &on_warning);
      info_ = png_create_info_struct(png_);
    });
    if (info_ == nullptr) throw std::bad_alloc();
    guarded([&] {
      png_set_read_fn(png_, this, &on_read);
      png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);  // Its own refusal names none.
      skip_needless_chunks();
      png_read_info(png_, info_);
    });
    const Index height = png_get_image_height(png_, info_);
    const Index width = png_get_image_width(png_, info_);
    if (height > max_side || width > max_side) {
      reject_file(path_, "has ", width, " by ", height, " pixels; the limit is ", max_side,
                  " along a side");
    }
    require_pixels(path_, height, width, max_pixels);

    const bool blends = background && has_alpha();
    int passes = 0;
    guarded([&] {
      png_set_expand(png_);
      if (bits == 8) png_set_scale_16(png_);
      if (bits == 16 && std::endian::native == std::endian::little) png_set_swap(png_);
      if (!blends) png_set_strip_alpha(png_);
      if (blends && !background->uniform()) png_set_gray_to_rgb(png_);
      passes = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
    });
    DecodedImage image(height, width, png_get_channels(png_, info_),
                       png_get_bit_depth(png_, info_) == 16);
    guarded([&] {
      for (Index row = 0; row < passes * height; ++row) {
        png_read_row(png_, image.row(row % height), nullptr);
      }
    });
    if (blends) image.lay_on(*background);
    // The pixels are whole and checked, so damage after them does no harm. EXIF data may be there.
    finishes_without_jump(landing_, [&] { png_read_end(png_, info_); });
    image.set_orientation(orientation());
    return image;
  }

 private:
  [[noreturn]] static void on_error(png_structp png, const char* message) {
    auto& self = *static_cast<PngDecoder*>(png_get_error_ptr(png));
    std::snprintf(self.message_.data(), self.message_.size(), "%s", message);
    std::longjmp(self.landing_, 1);
  }

  static void on_warning(png_structp /*png*/, const char* /*message*/) {}

  static void on_read(png_structp png, png_bytep bytes, std::size_t count) {
    std::string_view& unread = static_cast<PngDecoder*>(png_get_io_ptr(png))->unread_;
    if (count > unread.size()) on_error(png, "the file ends early");
    std::memcpy(bytes, unread.data(), count);
    unread.remove_prefix(count);
  }

  /// libpng would allocate whatever length they claim, and inflate their text.
  void skip_needless_chunks() {
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_AS_DEFAULT,
                                reinterpret_cast<png_const_bytep>("eXIf"), 1);
  }

  void guarded(FunctionRef<void()> calls) {
    if (finishes_without_jump(landing_, calls)) return;
    reject_file(path_, "cannot decode the PNG data: ", message_.data());
  }

  /// As a channel, in the palette, or as one colour that is clear.
  bool has_alpha() const {
    return (png_get_color_type(png_, info_) & PNG_COLOR_MASK_ALPHA) != 0 ||
           png_get_valid(png_, info_, PNG_INFO_tRNS) != 0;
  }

  int orientation() const {
    png_uint_32 size = 0;
    png_bytep exif = nullptr;
    if (png_get_eXIf_1(png_, info_, &size, &exif) == 0) return upright;
    return exif_orientation({reinterpret_cast<const char*>(exif), size});
  }

  const std::filesystem::path& path_;
  std::string_view unread_;
  png_structp png_ = nullptr;
  png_infop info_ = nullptr;
  std::jmp_buf landing_{};
  std::array<char, 200> message_{};
};

}  // namespace dlpar::detail
