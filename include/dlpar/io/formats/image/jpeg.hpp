// Decodes JPEG files with libjpeg.
#pragma once

#include <array>
#include <csetjmp>
#include <cstdio>
#include <string_view>

// These need <cstdio> before them, and this order.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include <dlpar/io/formats/image/decoded.hpp>

namespace dlpar::detail {

/// Borrows the path and the bytes.
class JpegDecoder {
 public:
  /// Encoders write about ten, and each costs a pass over the image.
  static constexpr int max_scans = 256;

  JpegDecoder(const std::filesystem::path& path, std::string_view bytes)
      : path_(path), bytes_(bytes) {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = this;
    errors_.error_exit = &on_error;
    errors_.emit_message = &on_message;
    progress_.progress_monitor = &on_progress;
  }

  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;
  ~JpegDecoder() { jpeg_destroy_decompress(&jpeg_); }

  /// A `thumbnail` is an eighth of the size. It is quicker, and finds the same damage.
  DecodedImage decode(Index max_pixels, bool thumbnail) {
    guarded([&] {
      jpeg_create_decompress(&jpeg_);
      jpeg_.progress = &progress_;
      jpeg_mem_src(&jpeg_, reinterpret_cast<const unsigned char*>(bytes_.data()), bytes_.size());
      jpeg_save_markers(&jpeg_, JPEG_APP0 + 1, 0xFFFF);
      jpeg_read_header(&jpeg_, TRUE);
      // Elsewhere a lack of data has a warning of its own.
      may_lack_end_ = !jpeg_has_multiple_scans(&jpeg_) && !jpeg_.arith_code;
    });
    require_pixels(path_, jpeg_.image_height, jpeg_.image_width, max_pixels);
    if (jpeg_.out_color_space == JCS_UNKNOWN) {
      reject_file(path_, "has ", jpeg_.num_components, " channels, not grey, RGB or CMYK");
    }
    jpeg_.scale_denom = thumbnail ? 8 : 1;
    guarded([&] { jpeg_start_decompress(&jpeg_); });

    DecodedImage image(jpeg_.output_height, jpeg_.output_width, jpeg_.output_components);
    image.set_orientation(orientation());
    guarded([&] {
      while (jpeg_.output_scanline < jpeg_.output_height) {
        JSAMPROW row = image.row(jpeg_.output_scanline);
        jpeg_read_scanlines(&jpeg_, &row, 1);
        if (jpeg_.out_color_space == JCS_CMYK) inks_to_light(row);
      }
    });
    return image;
  }

 private:
  static JpegDecoder& owner(j_common_ptr jpeg) {
    return *static_cast<JpegDecoder*>(jpeg->client_data);
  }

  [[noreturn]] static void on_error(j_common_ptr jpeg) {
    jpeg->err->format_message(jpeg, owner(jpeg).message_.data());
    std::longjmp(owner(jpeg).landing_, 1);
  }

  /// libjpeg would only warn of lost data, and paint it grey.
  static void on_message(j_common_ptr jpeg, int /*level*/) {
    JpegDecoder& self = owner(jpeg);
    const int code = jpeg->err->msg_code;
    if (code == JWRN_JPEG_EOF) self.ran_out_ = true;
    const bool lacks_data = code == JWRN_HIT_MARKER || code == JWRN_MUST_RESYNC;
    if ((lacks_data && !self.scan_is_nearly_whole()) || code == JWRN_HUFF_BAD_CODE ||
        (code == JWRN_JPEG_EOF && !self.may_lack_end_)) {
      on_error(jpeg);
    }
  }

  /// Some cameras end a scan a few bytes early, in a file that is otherwise in order.
  bool scan_is_nearly_whole() const {
    constexpr int start_of_scan = 0xDA;
    constexpr int huffman_table = 0xC4;
    const int next = jpeg_.unread_marker;
    const bool scan_ends =
        next == JPEG_EOI || (!may_lack_end_ && (next == start_of_scan || next == huffman_table));
    if (ran_out_ || !scan_ends) return false;
    if (jpeg_.progressive_mode && (jpeg_.Ss > 0 || jpeg_.Ah > 0))
      return true;  // Only detail is lost.
    // A few bytes may hold many blocks of a plain colour.
    constexpr Index few_blocks = 32;
    const Index later_rows = Index{jpeg_.total_iMCU_rows} - jpeg_.input_iMCU_row - 1;
    return later_rows * 10 <= jpeg_.total_iMCU_rows ||
           later_rows * jpeg_.MCUs_per_row <= few_blocks;
  }

  static void on_progress(j_common_ptr jpeg) {
    if (owner(jpeg).jpeg_.input_scan_number > max_scans) std::longjmp(owner(jpeg).landing_, 1);
  }

  void guarded(FunctionRef<void()> calls) {
    if (finishes_without_jump(landing_, calls)) return;
    if (jpeg_.input_scan_number > max_scans) {
      reject_file(path_, "has over ", max_scans, " scans, the limit");
    }
    reject_file(
        path_, "cannot decode the JPEG data: ", ran_out_ ? "the file ends early" : message_.data());
  }

  int orientation() const {
    for (jpeg_saved_marker_ptr marker = jpeg_.marker_list; marker; marker = marker->next) {
      const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (data.starts_with(exif_prefix)) return exif_orientation(data);
    }
    return upright;
  }

  /// Without a colour profile. Files store 255 minus the ink, even those without Adobe's marker.
  void inks_to_light(JSAMPROW pixel) const {
    for (JDIMENSION x = 0; x < jpeg_.output_width; ++x, pixel += 4) {
      for (int channel = 0; channel < 3; ++channel) {
        const int light = pixel[channel] * pixel[3];
        pixel[channel] = static_cast<JSAMPLE>((light + 127) / 255);
      }
    }
  }

  const std::filesystem::path& path_;
  std::string_view bytes_;
  jpeg_decompress_struct jpeg_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf landing_{};
  std::array<char, JMSG_LENGTH_MAX> message_{};
  bool may_lack_end_ = false;
  bool ran_out_ = false;
};

}  // namespace dlpar::detail
