// A ZIP archive, read by minizip. Members are stored or deflated, and their CRCs are checked.
#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <minizip/unzip.h>

#include <dlpar/io/formats/byte_stream.hpp>
#include <dlpar/io/formats/sniff.hpp>

namespace dlpar::detail {

struct ZipMember {
  std::string name;
  unz_file_info64 info{};
  unz64_file_pos position{};
};

class ZipArchive {
 public:
  static constexpr std::size_t max_directory_bytes = std::size_t{1} << 27;

  explicit ZipArchive(const std::filesystem::path& path) : path_(path) {
    const InputFile file(path);
    bytes_ = file.size();
    std::string head(std::min<Index>(bytes_, 16), '\0');
    file.read(0, std::as_writable_bytes(std::span(head)));
    if (head.starts_with("PK\5\6")) return;  // It has no members, which minizip takes for damage.
    const FileCall call(path_.c_str());
    handle_.reset(unzOpen64(path.c_str()));
    if (!handle_) reject_content(head);
    list_members();
  }

  const std::filesystem::path& path() const { return path_; }
  const std::vector<ZipMember>& members() const { return members_; }

  /// The archive and the member, for messages.
  std::filesystem::path place_of(const ZipMember& member) const {
    return text(path_.native(), ": ", member.name);
  }

 private:
  friend class ZipStream;

  [[noreturn]] void reject_content(std::string_view head) const {
    if (head.empty()) reject_file(path_, "is empty");
    if (head.starts_with("PK"))
      reject_file(path_, "the archive ends before its directory, or that is damaged");
    if (head.starts_with("\x93NUMPY"))
      reject_file(path_, "is an NPY file; read it with io::read_npy");
    reject_file(path_, "is not a ZIP archive", guess_content(head));
  }

  void list_members() {
    constexpr std::size_t fixed_bytes = 46;
    std::string name(0xFFFF, '\0');
    std::size_t directory_bytes = 0;
    unz_global_info64 whole{};
    unzGetGlobalInfo64(handle_.get(), &whole);
    while (members_.size() < whole.number_entry) {
      const int moved =
          members_.empty() ? unzGoToFirstFile(handle_.get()) : unzGoToNextFile(handle_.get());
      ZipMember& member = members_.emplace_back();
      if (moved != UNZ_OK || unzGetFilePos64(handle_.get(), &member.position) != UNZ_OK ||
          unzGetCurrentFileInfo64(handle_.get(), &member.info, name.data(), name.size(), nullptr, 0,
                                  nullptr, 0) != UNZ_OK)
        reject_file(path_, "the archive's directory is damaged at member ", members_.size());
      member.name = name.substr(0, member.info.size_filename);
      directory_bytes += fixed_bytes + member.info.size_filename + member.info.size_file_extra +
                         member.info.size_file_comment;
      if (directory_bytes > max_directory_bytes)
        reject_file(path_, "has a directory beyond the limit of ", max_directory_bytes, " bytes");
    }
  }

  std::filesystem::path path_;
  Index bytes_ = 0;
  std::unique_ptr<void, int (*)(unzFile)> handle_{nullptr, &unzClose};
  std::vector<ZipMember> members_;
  std::mutex reading_;  // minizip has one open member at a time.
};

/// Borrows the archive.
class ZipStream final : public ByteStream {
 public:
  ZipStream(ZipArchive& archive, const ZipMember& member)
      : turn_(archive.reading_), handle_(archive.handle_.get()), place_(archive.place_of(member)) {
    constexpr uLong stored = 0;
    const unz_file_info64& info = member.info;
    if ((info.flag & 1) != 0) reject_file(place_, "is encrypted");
    if (info.compression_method != stored && info.compression_method != Z_DEFLATED) {
      reject_file(place_, "is compressed by ZIP method ", info.compression_method,
                  "; only deflate is read");
    }
    // Memory is allocated by the size, so that must be one which the file can hold.
    const ZPOS64_T best_ratio = info.compression_method == stored ? 1 : 1032;
    if (std::cmp_greater(info.compressed_size, archive.bytes_) ||
        info.uncompressed_size / best_ratio > info.compressed_size)
      reject_file(place_, "is damaged: it is too short for its size");
    size_ = static_cast<Index>(info.uncompressed_size);
    const FileCall call(place_.c_str());
    if (unzGoToFilePos64(handle_, &member.position) != UNZ_OK ||
        unzOpenCurrentFile(handle_) != UNZ_OK)
      reject_file(place_, "is damaged: its header does not match the archive's directory");
  }

  double capacity() const override { return static_cast<double>(size_); }

 private:
  Index produce(std::span<std::byte> room) override {
    const Index wanted = std::min(std::ssize(room), size_ - produced_);
    for (Index done = 0; done < wanted;) {
      const FileCall call(place_.c_str());
      const Index part = std::min<Index>(wanted - done, longest_transfer);
      const int count =
          unzReadCurrentFile(handle_, room.data() + done, static_cast<unsigned>(part));
      if (count <= 0) reject_file(place_, "is damaged: its data ends early or cannot be unpacked");
      done += count;
    }
    produced_ += wanted;
    if (wanted > 0 && produced_ == size_ && unzCloseCurrentFile(handle_) != UNZ_OK)
      reject_file(place_, "is damaged: its checksum is wrong");
    return wanted;
  }

  std::lock_guard<std::mutex> turn_;
  unzFile handle_;  // A member that is left open is closed with the next one, or with the archive.
  std::filesystem::path place_;
  Index size_ = 0;
  Index produced_ = 0;
};

}  // namespace dlpar::detail
