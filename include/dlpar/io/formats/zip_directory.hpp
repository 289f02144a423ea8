// The directory at the end of a ZIP archive. A field that is too narrow for its value holds all
// ones, and the value is in a ZIP64 record.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <dlpar/io/file.hpp>
#include <dlpar/io/formats/byte_order.hpp>
#include <dlpar/io/formats/sniff.hpp>

namespace dlpar::detail {

struct ZipMember {
  std::string name;
  bool encrypted = false;
  Index method = 0;
  Index crc = 0;
  Index stored_bytes = 0;
  Index bytes = 0;
  Index header_start = 0;
};

/// Bytes of an archive, whose every access is checked.
class ZipRecord {
 public:
  ZipRecord(const InputFile& file, Index start, Index size) : file_(file), start_(start) {
    require(start >= 0 && start <= file.size() - size, 0, "a record lies outside the file");
    bytes_.resize(size);
    file.read(start, std::as_writable_bytes(std::span(bytes_)));
  }

  std::string_view bytes() const { return bytes_; }

  std::string_view bytes(Index at, Index size) const {
    require(at + size <= std::ssize(bytes_), at, "a record is cut short");
    return bytes().substr(at, size);
  }

  /// Small enough that sums of a few cannot overflow.
  Index number(Index at, Index size) const {
    const std::uint64_t value = unsigned_from(bytes(at, size));
    require(value < std::uint64_t{1} << 56, at, "a size is impossibly large");
    return static_cast<Index>(value);
  }

  void require_signature(Index at, std::string_view signature) const {
    require(bytes(at, 4) == signature, at, "a record has the wrong signature");
  }

  void require(bool holds, Index at, const char* cause) const {
    if (holds) return;
    reject_file(file_.path(), "the archive is damaged at byte ", start_ + at, ": ", cause);
  }

 private:
  const InputFile& file_;
  Index start_;
  std::string bytes_;
};

class ZipArchive {
 public:
  static constexpr Index max_directory_bytes = Index{1} << 27;

  explicit ZipArchive(const std::filesystem::path& path) : file_(path) {
    const Range place = find_directory();
    if (place.size() > max_directory_bytes) {
      reject_file(path, "has a directory of ", place.size(), " bytes; the limit is ",
                  max_directory_bytes);
    }
    const ZipRecord directory(file_, place.begin, place.size());
    for (Index at = 0; at < place.size();) at = read_entry(directory, at);
  }

  const InputFile& file() const { return file_; }
  const std::vector<ZipMember>& members() const { return members_; }

 private:
  Range find_directory() const {
    constexpr Index end_bytes = 22;
    constexpr Index locator_bytes = 20;
    constexpr Index max_comment_bytes = 65535;
    const Index length = std::min(file_.size(), locator_bytes + end_bytes + max_comment_bytes);
    const ZipRecord tail(file_, file_.size() - length, length);
    const std::size_t found =
        length < end_bytes ? std::string::npos : tail.bytes().rfind("PK\5\6", length - end_bytes);
    if (found == std::string::npos) reject_other_content();
    const auto end = static_cast<Index>(found);
    if (end < locator_bytes || tail.bytes(end - locator_bytes, 4) != "PK\6\7") {
      const Index start = tail.number(end + 16, 4);
      return {start, start + tail.number(end + 12, 4)};
    }
    const ZipRecord wide_end(file_, tail.number(end - locator_bytes + 8, 8), 56);
    wide_end.require_signature(0, "PK\6\6");
    const Index start = wide_end.number(48, 8);
    return {start, start + wide_end.number(40, 8)};
  }

  [[noreturn]] void reject_other_content() const {
    const ZipRecord record(file_, 0, std::min<Index>(file_.size(), 16));
    const std::string_view head = record.bytes();
    if (head.empty()) reject_file(file_.path(), "is empty");
    if (head.starts_with("PK")) reject_file(file_.path(), "the archive ends before its directory");
    if (head.starts_with("\x93NUMPY")) {
      reject_file(file_.path(), "is an NPY file; read it with io::read_npy");
    }
    reject_file(file_.path(), "is not a ZIP archive", guess_content(head));
  }

  /// Returns where the next one starts.
  Index read_entry(const ZipRecord& directory, Index at) {
    constexpr Index fixed_bytes = 46;
    directory.require_signature(at, "PK\1\2");
    ZipMember& member = members_.emplace_back();
    member.encrypted = (directory.number(at + 8, 2) & 1) != 0;
    member.method = directory.number(at + 10, 2);
    member.crc = directory.number(at + 16, 4);
    member.stored_bytes = directory.number(at + 20, 4);
    member.bytes = directory.number(at + 24, 4);
    member.header_start = directory.number(at + 42, 4);
    member.name = directory.bytes(at + fixed_bytes, directory.number(at + 28, 2));

    Index extra = at + fixed_bytes + std::ssize(member.name);
    const Index extra_end = extra + directory.number(at + 30, 2);
    for (; extra + 4 <= extra_end; extra += 4 + directory.number(extra + 2, 2)) {
      constexpr Index zip64 = 1;
      if (directory.number(extra, 2) != zip64) continue;
      Index next = extra + 4;
      for (Index* field : {&member.bytes, &member.stored_bytes, &member.header_start}) {
        if (*field == Index{0xFFFFFFFF})
          *field = directory.number(std::exchange(next, next + 8), 8);
      }
    }
    return extra_end + directory.number(at + 32, 2);
  }

  InputFile file_;
  std::vector<ZipMember> members_;
};

}  // namespace dlpar::detail
