#pragma once

#include <algorithm>
#include <cstddef>
#include <exception>
#include <limits>
#include <span>
#include <utility>

#include <zip.h>

#include <dlpar/io/file.hpp>

namespace dlpar::detail {

/// Lets libzip read through an `InputFile`, so that a slow disk shows progress, a failure names its
/// cause, and what libzip reads can be limited.
class ZipSource {
 public:
  explicit ZipSource(const std::filesystem::path& path) : file_(path) {}

  const InputFile& file() const { return file_; }

  /// Reading fails after so many more.
  void allow(Index bytes) { allowed_ = bytes; }
  bool is_past_limit() const { return allowed_ < 0; }

  /// An exception may not pass through libzip, so it waits for this.
  void rethrow() {
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  }

  /// A `zip_source_callback`, whose state is a `ZipSource`.
  static zip_int64_t serve(void* state, void* data, zip_uint64_t size, zip_source_cmd_t command) {
    auto& source = *static_cast<ZipSource*>(state);
    switch (command) {
      case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_SEEKABLE;
      case ZIP_SOURCE_READ:
        return source.read({static_cast<std::byte*>(data), size});
      case ZIP_SOURCE_SEEK:
        return source.seek(data, size);
      case ZIP_SOURCE_TELL:
        return source.position_;
      case ZIP_SOURCE_STAT:
        return source.describe(*static_cast<zip_stat_t*>(data));
      case ZIP_SOURCE_ERROR:
        return describe_failure(data, size);
      default:
        return 0;
    }
  }

 private:
  Index read(std::span<std::byte> room) try {
    const Index count = std::min(std::ssize(room), file_.size() - position_);
    allowed_ -= count;
    if (is_past_limit()) return -1;
    file_.read(std::exchange(position_, position_ + count), room.first(count));
    return count;
  } catch (...) {
    failure_ = std::current_exception();
    return -1;
  }

  Index seek(void* request, zip_uint64_t size) {
    const Index place =
        zip_source_seek_compute_offset(position_, file_.size(), request, size, nullptr);
    if (place < 0) return -1;
    position_ = place;
    return 0;
  }

  Index describe(zip_stat_t& status) const {
    zip_stat_init(&status);
    status.size = file_.size();
    status.valid |= ZIP_STAT_SIZE;
    return sizeof status;
  }

  static Index describe_failure(void* data, zip_uint64_t size) {
    zip_error_t error;
    zip_error_init_with_code(&error, ZIP_ER_EOF);
    return zip_error_to_data(&error, data, size);
  }

  InputFile file_;
  Index position_ = 0;
  Index allowed_ = std::numeric_limits<Index>::max();
  std::exception_ptr failure_;
};

}  // namespace dlpar::detail
