// A ZIP archive, read by libzip. Members are stored or deflated, and their CRCs are checked.
#pragma once

#include <algorithm>
#include <limits>
#include <memory>
#include <mutex>
#include <new>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <zip.h>

#include <dlpar/io/formats/byte_stream.hpp>
#include <dlpar/io/formats/sniff.hpp>
#include <dlpar/io/formats/zip_source.hpp>

namespace dlpar::detail {

class ZipArchive {
 public:
  static constexpr Index max_directory_bytes = Index{1} << 27;

  explicit ZipArchive(const std::filesystem::path& path) : source_(path) {
    if (source_.file().size() == 0) reject_file(path, "is empty");
    zip_source_t* const source = zip_source_function_create(&ZipSource::serve, &source_, nullptr);
    if (source == nullptr) throw std::bad_alloc();
    constexpr Index longest_end = 1 << 17;  // The records after the directory, and a comment.
    source_.allow(max_directory_bytes + longest_end);
    zip_error_t error;
    zip_error_init(&error);
    handle_.reset(zip_open_from_source(source, ZIP_RDONLY, &error));
    if (!handle_) {
      zip_source_free(source);
      const std::string cause = zip_error_strerror(&error);
      zip_error_fini(&error);
      reject_content(cause);
    }
    source_.allow(std::numeric_limits<Index>::max());
    for (zip_int64_t member = 0; member < zip_get_num_entries(handle_.get(), 0); ++member) {
      const char* const name = zip_get_name(handle_.get(), member, ZIP_FL_ENC_RAW);
      names_.emplace_back(name != nullptr ? name : "");
    }
  }

  const std::filesystem::path& path() const { return source_.file().path(); }

  /// A member's number is its place among these.
  const std::vector<std::string>& names() const { return names_; }

  /// The archive and the member, for messages.
  std::filesystem::path place_of(Index member) const {
    return text(path().native(), ": ", names_[member]);
  }

 private:
  friend class ZipStream;

  [[noreturn]] void reject_content(const std::string& cause) {
    source_.rethrow();
    if (source_.is_past_limit())
      reject_file(path(), "has a directory beyond the limit of ", max_directory_bytes, " bytes");
    std::string head(std::min<Index>(source_.file().size(), 16), '\0');
    source_.file().read(0, std::as_writable_bytes(std::span(head)));
    if (head.starts_with("PK")) reject_file(path(), "the archive is cut short or damaged: ", cause);
    if (head.starts_with("\x93NUMPY"))
      reject_file(path(), "is an NPY file; read it with io::read_npy");
    reject_file(path(), "is not a ZIP archive", guess_content(head));
  }

  ZipSource source_;
  std::unique_ptr<zip_t, void (*)(zip_t*)> handle_{nullptr, &zip_discard};
  std::vector<std::string> names_;
  std::mutex reading_;  // libzip serves one thread at a time.
};

/// One member. Borrows the archive.
class ZipStream final : public ByteStream {
 public:
  ZipStream(ZipArchive& archive, Index member)
      : turn_(archive.reading_), source_(archive.source_), place_(archive.place_of(member)) {
    zip_t* const handle = archive.handle_.get();
    zip_stat_t status;
    if (zip_stat_index(handle, member, 0, &status) != 0) reject(zip_strerror(handle));
    if (status.encryption_method != ZIP_EM_NONE) reject_file(place_, "is encrypted");
    if (status.comp_method != ZIP_CM_STORE && status.comp_method != ZIP_CM_DEFLATE)
      reject_file(place_, "is compressed by ZIP method ", status.comp_method,
                  "; only deflate is read");
    // Memory is allocated by the size, so that must be one which the file can hold.
    const zip_uint64_t best_ratio = status.comp_method == ZIP_CM_STORE ? 1 : 1032;
    if (std::cmp_greater(status.comp_size, source_.file().size()) ||
        status.size / best_ratio > status.comp_size)
      reject("it is too short for its size");
    size_ = static_cast<double>(status.size);
    file_.reset(zip_fopen_index(handle, member, 0));
    if (!file_) reject(zip_strerror(handle));
  }

  double capacity() const override { return size_; }

 private:
  Index produce(std::span<std::byte> room) override {
    Index done = 0;
    while (done < std::ssize(room)) {
      const Index count = zip_fread(file_.get(), room.data() + done, room.size() - done);
      if (count == 0) break;
      if (count < 0) {
        const bool is_crc = zip_error_code_zip(zip_file_get_error(file_.get())) == ZIP_ER_CRC;
        reject(is_crc ? "its checksum is wrong" : zip_file_strerror(file_.get()));
      }
      done += count;
    }
    return done;
  }

  [[noreturn]] void reject(const char* cause) {
    source_.rethrow();
    reject_file(place_, "is damaged: ", cause);
  }

  std::lock_guard<std::mutex> turn_;
  ZipSource& source_;
  std::filesystem::path place_;
  double size_ = 0;
  std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file_{nullptr, &zip_fclose};
};

}  // namespace dlpar::detail
