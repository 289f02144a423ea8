// NumPy's files, read whole: NPY holds one array, and NPZ is a ZIP archive of NPY files.
#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include <dlpar/core/compiled.hpp>
#include <dlpar/io/formats/npy_values.hpp>
#include <dlpar/tensor/tensor.hpp>

namespace dlpar {
namespace detail {

class ByteStream;
class ZipArchive;

/// An array that is read once, from its start to its end.
class NpyStream {
 public:
  explicit NpyStream(const std::filesystem::path& path);
  /// Messages start with `place`.
  NpyStream(std::filesystem::path place, std::shared_ptr<ByteStream> bytes);

  template <class T>
  Tensor<T> read() {
    require_memory_for(sizeof(T));
    Tensor<T> values(header_.shape);
    read_npy_values(place_, header_.type, 0, std::span<T>(values.begin(), values.end()),
                    [&](Index /*first*/, std::span<std::byte> bytes) { fetch(bytes); });
    require_end();
    if (header_.is_row_major()) return values;
    return Tensor<T>(TensorView<const T>::column_major(values.data(), header_.shape));
  }

 private:
  void require_memory_for(Index value_bytes) const;
  void fetch(std::span<std::byte> bytes);
  /// This also makes a compressed stream verify its checksum.
  void require_end();

  std::filesystem::path place_;
  std::shared_ptr<ByteStream> bytes_;
  NpyHeader header_;
};

}  // namespace detail

namespace io {

/// The array of an NPY file, converted to `T` and row-major.
template <class T>
  requires std::is_arithmetic_v<T>
Tensor<T> read_npy(const std::filesystem::path& path) {
  return detail::NpyStream(path).read<T>();
}

/// An open NPZ file.
class Npz {
 public:
  explicit Npz(const std::filesystem::path& path);

  /// In the order of the file. Arrays that were saved without names are arr_0, arr_1 and so on.
  std::vector<std::string> names() const;

  template <class T>
    requires std::is_arithmetic_v<T>
  Tensor<T> read(const std::string& name) const {
    return open(name).read<T>();
  }

 private:
  detail::NpyStream open(const std::string& name) const;

  std::shared_ptr<detail::ZipArchive> archive_;
};

}  // namespace io
}  // namespace dlpar

#ifndef DLPAR_COMPILED
#include <dlpar/io/formats/npy_impl.hpp>
#endif
