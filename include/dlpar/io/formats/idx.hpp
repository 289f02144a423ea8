// The IDX format: two zero bytes, a type, a rank, a big-endian 32-bit size for each axis, and the
// values, row-major. Only the type of unsigned bytes is read.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include <dlpar/io/formats/byte_stream.hpp>
#include <dlpar/io/formats/sniff.hpp>
#include <dlpar/tensor/tensor.hpp>

namespace dlpar::detail {

inline Shape read_idx_header(const std::filesystem::path& path, ByteStream& stream) {
  std::array<unsigned char, 4 + 4 * Shape::max_rank> header{};
  const auto bytes = std::as_writable_bytes(std::span(header));
  const Index count = stream.read(bytes.first(4));
  if (count == 0) reject_file(path, "is empty");
  if (count < 4 || header[0] != 0 || header[1] != 0 || header[3] == 0) {
    const Index more = stream.read(bytes.subspan(4));
    reject_file(path, "is not an IDX file",
                guess_content({reinterpret_cast<const char*>(header.data()),
                               static_cast<std::size_t>(count + more)}));
  }
  constexpr int unsigned_bytes = 8;
  if (header[2] != unsigned_bytes) {
    reject_file(path, "has values of IDX type ", int{header[2]},
                "; only unsigned bytes (8) are read");
  }
  const Index rank = header[3];
  if (rank > Shape::max_rank) reject_file(path, "has ", rank, " dimensions; the limit is 8");
  if (stream.read(bytes.subspan(4, 4 * rank)) < 4 * rank) {
    reject_file(path, "ends inside its header");
  }

  std::vector<Index> sizes(rank);
  for (Index byte = 0; byte < 4 * rank; ++byte) {
    sizes[byte / 4] = sizes[byte / 4] << 8 | header[4 + byte];
  }
  try {
    return Shape(sizes);
  } catch (const ShapeError& error) {
    reject_file(path, "its header is damaged: ", error.what());
  }
}

/// The values of an IDX file in pieces, which grow only as data really arrives: the size of
/// compressed data cannot be checked before it is read.
class IdxFile {
 public:
  explicit IdxFile(const std::filesystem::path& path) {
    const auto stream = open_decompressed(path);
    shape_ = read_idx_header(path, *stream);
    const Index size = shape_.elements();
    if (static_cast<double>(size) > stream->capacity()) {
      reject_file(path, "is too short for the ", shape_, " values that its header promises");
    }
    constexpr Index piece_size = Index{1} << 24;
    for (Index first = 0; first < size; first += piece_size) {
      auto& values = pieces_.emplace_back(piece(first, piece_size, size).size());
      const Index count = stream->read(std::as_writable_bytes(std::span(values)));
      if (count < std::ssize(values)) {
        reject_file(path, "ends after ", first + count, " of the ", shape_,
                    " values that its header promises");
      }
    }
    // This also makes gzip verify its checksum.
    if (std::array<std::byte, 1> extra{}; stream->read(extra) > 0) {
      reject_file(path, "goes on after the ", shape_, " values that its header promises");
    }
  }

  const Shape& shape() const { return shape_; }

  /// `shape` has as many elements as the file.
  template <class T>
  Tensor<T> to_tensor(const Shape& shape) const {
    Tensor<T> tensor(shape);
    T* next = tensor.data();
    for (const auto& values : pieces_) next = std::copy(values.begin(), values.end(), next);
    return tensor;
  }

 private:
  Shape shape_;
  std::vector<std::vector<std::uint8_t>> pieces_;
};

}  // namespace dlpar::detail
