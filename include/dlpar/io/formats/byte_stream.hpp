// Reads a file from start to end, through gzip if its content says so, whatever its name.
#pragma once

#include <zlib.h>

#include <algorithm>
#include <array>
#include <memory>
#include <new>
#include <span>
#include <utility>
#include <vector>

#include <dlpar/io/file.hpp>

namespace dlpar::detail {

class ByteStream {
 public:
  virtual ~ByteStream() = default;

  /// Fills `bytes`, unless the stream ends first. Returns how many it has read.
  Index read(std::span<std::byte> bytes) {
    const Index ahead = std::min(std::ssize(ahead_), std::ssize(bytes));
    std::copy_n(ahead_.begin(), ahead, bytes.begin());
    ahead_.erase(ahead_.begin(), ahead_.begin() + ahead);
    return ahead + produce(bytes.subspan(ahead));
  }

  bool starts_with_gzip() {
    std::array<std::byte, 2> magic{};
    const Index count = read(magic);
    ahead_.insert(ahead_.begin(), magic.begin(), magic.begin() + count);
    return magic == std::array{std::byte{0x1f}, std::byte{0x8b}};
  }

  /// No fewer than the bytes that it can hold in all.
  virtual double capacity() const = 0;

 private:
  virtual Index produce(std::span<std::byte> bytes) = 0;

  std::vector<std::byte> ahead_;
};

class FileStream final : public ByteStream {
 public:
  explicit FileStream(const std::filesystem::path& path) : file_(path) {}

  double capacity() const override { return static_cast<double>(file_.size()); }

 private:
  Index produce(std::span<std::byte> bytes) override {
    const Index count = std::min<Index>(std::ssize(bytes), file_.size() - position_);
    file_.read(std::exchange(position_, position_ + count), bytes.first(count));
    return count;
  }

  InputFile file_;
  Index position_ = 0;
};

class GzipStream final : public ByteStream {
 public:
  GzipStream(std::filesystem::path path, std::unique_ptr<ByteStream> source)
      : path_(std::move(path)), source_(std::move(source)), input_(1 << 16) {
    constexpr int gzip_only = 16;
    if (inflateInit2(&zlib_, gzip_only + MAX_WBITS) != Z_OK) throw std::bad_alloc();
  }

  GzipStream(const GzipStream&) = delete;
  GzipStream& operator=(const GzipStream&) = delete;
  ~GzipStream() override { inflateEnd(&zlib_); }

  /// Deflate cannot do better than 1032 to 1.
  double capacity() const override { return 1032 * source_->capacity(); }

 private:
  Index produce(std::span<std::byte> bytes) override {
    Index count = 0;
    while (count < std::ssize(bytes) && has_more()) {
      const auto room = static_cast<uInt>(std::min<Index>(std::ssize(bytes) - count, 1 << 30));
      zlib_.next_out = reinterpret_cast<Bytef*>(bytes.data() + count);
      zlib_.avail_out = room;
      const int status = inflate(&zlib_, Z_NO_FLUSH);
      count += room - zlib_.avail_out;
      if (status == Z_BUF_ERROR) {
        reject_file(path_, "the gzip data ends early; delete the file and download it again");
      }
      if (status != Z_OK && status != Z_STREAM_END) {
        reject_file(path_, "the gzip data is damaged (", zlib_.msg ? zlib_.msg : "no detail", ')');
      }
      between_members_ = status == Z_STREAM_END;
      if (between_members_) inflateReset(&zlib_);
    }
    return count;
  }

  /// A gzip file may have several members, and zeros after the last.
  bool has_more() {
    for (;; ++zlib_.next_in, --zlib_.avail_in) {
      if (zlib_.avail_in == 0) {
        zlib_.avail_in = static_cast<uInt>(source_->read(input_));
        zlib_.next_in = reinterpret_cast<Bytef*>(input_.data());
      }
      if (!between_members_) return true;
      if (zlib_.avail_in == 0) return false;
      if (*zlib_.next_in != 0) return true;
    }
  }

  std::filesystem::path path_;
  std::unique_ptr<ByteStream> source_;
  std::vector<std::byte> input_;
  z_stream zlib_{};
  bool between_members_ = false;
};

inline std::unique_ptr<ByteStream> open_decompressed(const std::filesystem::path& path) {
  std::unique_ptr<ByteStream> stream = std::make_unique<FileStream>(path);
  // Twice, because some servers compress a .gz file again and some browsers keep it so.
  for (int layer = 0; layer < 2 && stream->starts_with_gzip(); ++layer) {
    stream = std::make_unique<GzipStream>(path, std::move(stream));
  }
  return stream;
}

}  // namespace dlpar::detail
