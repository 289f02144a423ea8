// Decodes PNG files with libpng, to 8 bits of grey or RGB. Alpha, gamma and profiles are ignored.
#pragma once

#include <png.h>

#include <array>
#include <csetjmp>
#include <cstdio>
#include <cstring>
#include <new>
#include <string_view>

#include <dlpar/io/image/decoded.hpp>

namespace dlpar::detail {

/// Borrows the path and the bytes.
class PngDecoder {
 public:
  PngDecoder(const std::filesystem::path& path, std::string_view bytes)
      : path_(path), unread_(bytes) {}

  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;
  ~PngDecoder() { png_destroy_read_struct(&png_, &info_, nullptr); }

  DecodedImage decode(Index max_pixels) {
    guarded([&] {
      png_ = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, &on_error, &on_warning);
      info_ = png_create_info_struct(png_);
    });
    if (info_ == nullptr) throw std::bad_alloc();
    guarded([&] {
      png_set_read_fn(png_, this, &on_read);
      skip_needless_chunks();
      png_read_info(png_, info_);
    });
    const Index height = png_get_image_height(png_, info_);
    const Index width = png_get_image_width(png_, info_);
    require_pixels(path_, height, width, max_pixels);

    int passes = 0;
    guarded([&] {
      png_set_expand(png_);
      png_set_scale_16(png_);
      png_set_strip_alpha(png_);
      passes = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
    });
    DecodedImage image(height, width, png_get_channels(png_, info_));
    guarded([&] {
      for (Index row = 0; row < passes * height; ++row) {
        png_read_row(png_, image.row(row % height), nullptr);
      }
    });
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
