// Reads one member of a ZIP archive, stored or deflated, and checks its CRC at the end.
#pragma once

#include <zlib.h>

#include <algorithm>
#include <new>
#include <span>
#include <utility>
#include <vector>

#include <dlpar/io/formats/byte_stream.hpp>
#include <dlpar/io/formats/zip_directory.hpp>

namespace dlpar::detail {

/// Borrows the file and the member.
class ZipStream final : public ByteStream {
 public:
  ZipStream(const InputFile& file, const ZipMember& member)
      : file_(file), member_(member), place_(text(file.path().native(), ": ", member.name)) {
    if (member.encrypted) reject_file(place_, "is encrypted");
    if (member.method != stored && member.method != Z_DEFLATED) {
      reject_file(place_, "is compressed by ZIP method ", member.method, "; only deflate is read");
    }
    // The lengths of the name and the extra field may differ from those in the directory.
    constexpr Index fixed_bytes = 30;
    const ZipRecord header(file, member.header_start, fixed_bytes);
    header.require_signature(0, "PK\3\4");
    unread_.begin = member.header_start + fixed_bytes + header.number(26, 2) + header.number(28, 2);
    unread_.end = unread_.begin + member.stored_bytes;
    header.require(unread_.end <= file.size(), 0, "a member ends after the file does");
    const Index best_ratio = member.method == stored ? 1 : 1032;
    header.require(member.bytes / best_ratio <= member.stored_bytes, 0,
                   "a member is too short for its size");
    if (inflateInit2(&zlib_, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  }

  ZipStream(const ZipStream&) = delete;
  ZipStream& operator=(const ZipStream&) = delete;
  ~ZipStream() override { inflateEnd(&zlib_); }

  /// The archive and the member, for messages.
  const std::filesystem::path& place() const { return place_; }
  double capacity() const override { return static_cast<double>(member_.bytes); }

 private:
  static constexpr Index stored = 0;

  Index produce(std::span<std::byte> room) override {
    const auto bytes = room.first(std::min<Index>(std::ssize(room), member_.bytes - produced_));
    if (bytes.empty()) return 0;
    member_.method == stored ? fetch(bytes) : inflate_into(bytes);
    crc_ = crc32_z(crc_, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
    produced_ += std::ssize(bytes);
    if (produced_ == member_.bytes && std::cmp_not_equal(crc_, member_.crc)) {
      reject_file(place_, "is damaged: its checksum is wrong");
    }
    return std::ssize(bytes);
  }

  void fetch(std::span<std::byte> bytes) {
    file_.read(unread_.begin, bytes);
    unread_.begin += std::ssize(bytes);
  }

  void inflate_into(std::span<std::byte> bytes) {
    while (!bytes.empty()) {
      if (zlib_.avail_in == 0) {
        input_.resize(std::min<Index>(unread_.size(), 1 << 16));
        fetch(input_);
        zlib_.next_in = reinterpret_cast<Bytef*>(input_.data());
        zlib_.avail_in = static_cast<uInt>(input_.size());
      }
      const auto room = static_cast<uInt>(std::min<std::size_t>(bytes.size(), 1 << 30));
      zlib_.next_out = reinterpret_cast<Bytef*>(bytes.data());
      zlib_.avail_out = room;
      const int status = inflate(&zlib_, Z_NO_FLUSH);
      bytes = bytes.subspan(room - zlib_.avail_out);
      if (status != Z_OK && !(status == Z_STREAM_END && bytes.empty())) {
        reject_file(place_, "is damaged: ", zlib_.msg ? zlib_.msg : "its data ends early");
      }
    }
  }

  const InputFile& file_;
  const ZipMember& member_;
  std::filesystem::path place_;
  Range unread_;  // in the file
  Index produced_ = 0;
  uLong crc_ = 0;
  std::vector<std::byte> input_;
  z_stream zlib_{};
};

}  // namespace dlpar::detail
