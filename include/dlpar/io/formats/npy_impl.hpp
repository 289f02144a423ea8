#pragma once

#include <algorithm>
#include <array>
#include <utility>

#include <dlpar/io/formats/npy.hpp>
#include <dlpar/io/formats/npy_header_parser.hpp>
#include <dlpar/io/formats/zip.hpp>
#include <dlpar/io/memory_limit.hpp>

namespace dlpar {

namespace detail {

DLPAR_INLINE NpyStream::NpyStream(const std::filesystem::path& path)
    : NpyStream(path, open_decompressed(path)) {}

DLPAR_INLINE NpyStream::NpyStream(std::filesystem::path place, std::shared_ptr<ByteStream> bytes)
    : place_(std::move(place)),
      bytes_(std::move(bytes)),
      header_(read_npy_header(place_, *bytes_)) {}

DLPAR_INLINE void NpyStream::require_memory_for(Index value_bytes) const {
  const Index copies = header_.is_row_major() ? 1 : 2;
  require_memory(
      place_,
      static_cast<double>(copies * value_bytes) * static_cast<double>(header_.shape.elements()),
      "; io::NpyDataset streams NPY files");
}

DLPAR_INLINE void NpyStream::fetch(std::span<std::byte> bytes) {
  if (bytes_->read(bytes) == std::ssize(bytes)) return;
  reject_file(place_, "ends before the ", header_.shape, " values that its header promises");
}

DLPAR_INLINE void NpyStream::require_end() {
  if (std::array<std::byte, 1> extra{}; bytes_->read(extra) == 0) return;
  reject_file(place_, "goes on after the ", header_.shape, " values that its header promises");
}

}  // namespace detail

namespace io {

DLPAR_INLINE Npz::Npz(const std::filesystem::path& path)
    : archive_(std::make_shared<detail::ZipArchive>(path)) {}

DLPAR_INLINE std::vector<std::string> Npz::names() const {
  std::vector<std::string> found;
  for (const std::string& member : archive_->names()) {
    if (member.ends_with(".npy") && !member.starts_with("__MACOSX/"))
      found.push_back(member.substr(0, member.size() - 4));
  }
  return found;
}

DLPAR_INLINE detail::NpyStream Npz::open(const std::string& name) const {
  const std::vector<std::string>& members = archive_->names();
  const std::string file_name = name + ".npy";
  if (const auto found = std::find(members.begin(), members.end(), file_name);
      found != members.end()) {
    if (std::find(found + 1, members.end(), file_name) != members.end())
      detail::reject_file(archive_->path(), "has ", name, " twice");
    const Index member = found - members.begin();
    return {archive_->place_of(member), std::make_shared<detail::ZipStream>(*archive_, member)};
  }
  std::string others;
  for (const std::string& other : names()) {
    if (others.size() < 200) others += (others.empty() ? "; it has " : ", ") + other;
  }
  detail::reject_file(archive_->path(), "has no array ", name, others);
}

}  // namespace io

}  // namespace dlpar
