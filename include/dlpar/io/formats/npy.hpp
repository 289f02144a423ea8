// NumPy's files, read whole: NPY holds one array, and NPZ is a ZIP archive of NPY files.
#pragma once

#include <array>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include <dlpar/io/formats/npy_values.hpp>
#include <dlpar/io/formats/zip.hpp>
#include <dlpar/io/memory_limit.hpp>
#include <dlpar/tensor/tensor.hpp>

namespace dlpar {
namespace detail {

template <class T>
Tensor<T> read_npy_stream(const std::filesystem::path& path, ByteStream& stream) {
  const NpyHeader header = read_npy_header(path, stream);
  const double copies = header.is_row_major() ? 1 : 2;
  require_memory(path, copies * sizeof(T) * static_cast<double>(header.shape.elements()),
                 "; io::NpyDataset streams NPY files");
  Tensor<T> values(header.shape);
  read_npy_values(path, header.type, 0, std::span<T>(values.begin(), values.end()),
                  [&](Index /*first*/, std::span<std::byte> bytes) {
                    if (stream.read(bytes) == std::ssize(bytes)) return;
                    reject_file(path, "ends before the ", header.shape,
                                " values that its header promises");
                  });
  // This also makes a compressed stream verify its checksum.
  if (std::array<std::byte, 1> extra{}; stream.read(extra) > 0) {
    reject_file(path, "goes on after the ", header.shape, " values that its header promises");
  }
  if (header.is_row_major()) return values;
  return Tensor<T>(TensorView<const T>::column_major(values.data(), header.shape));
}

}  // namespace detail

namespace io {

/// The array of an NPY file, converted to `T` and row-major.
template <class T>
  requires std::is_arithmetic_v<T>
Tensor<T> read_npy(const std::filesystem::path& path) {
  return detail::read_npy_stream<T>(path, *detail::open_decompressed(path));
}

/// An open NPZ file.
class Npz {
 public:
  explicit Npz(const std::filesystem::path& path) : archive_(path) {}

  /// In the order of the file. Arrays that were saved without names are arr_0, arr_1 and so on.
  std::vector<std::string> names() const {
    std::vector<std::string> found;
    for (const detail::ZipMember& member : archive_.members()) {
      if (member.name.ends_with(".npy") && !member.name.starts_with("__MACOSX/")) {
        found.push_back(member.name.substr(0, member.name.size() - 4));
      }
    }
    return found;
  }

  template <class T>
    requires std::is_arithmetic_v<T>
  Tensor<T> read(const std::string& name) const {
    detail::ZipStream stream(archive_.file(), member(name));
    return detail::read_npy_stream<T>(stream.place(), stream);
  }

 private:
  const detail::ZipMember& member(const std::string& name) const {
    const detail::ZipMember* found = nullptr;
    const std::string file_name = name + ".npy";
    for (const detail::ZipMember& member : archive_.members()) {
      if (member.name != file_name) continue;
      if (found != nullptr) detail::reject_file(archive_.file().path(), "has ", name, " twice");
      found = &member;
    }
    if (found != nullptr) return *found;
    std::string others;
    for (const std::string& other : names()) {
      if (others.size() < 200) others += (others.empty() ? "; it has " : ", ") + other;
    }
    detail::reject_file(archive_.file().path(), "has no array ", name, others);
  }

  detail::ZipArchive archive_;
};

}  // namespace io
}  // namespace dlpar
