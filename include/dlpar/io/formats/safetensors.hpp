// The safetensors format: the header's length as 8 little-endian bytes, the JSON header, and the
// tensors' bytes, little-endian and row-major, without gaps.
#pragma once

#include <bit>
#include <concepts>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <dlpar/core/compiled.hpp>
#include <dlpar/io/file.hpp>
#include <dlpar/tensor/tensor.hpp>

namespace dlpar {
namespace detail {

static_assert(std::endian::native == std::endian::little,
              "dlpar::io needs a little-endian machine");

using Metadata = std::map<std::string, std::string>;
using TensorShapes = std::vector<std::pair<std::string, Shape>>;

struct HeaderEntry;

/// Where a file has its CRC-32. A checkpoint's is a last tensor of four bytes, and covers all
/// before it. Weights must have no tensor that PyTorch does not expect, so theirs is ten digits in
/// the metadata, and covers the whole file with zeros in their place.
enum class Checksum : std::uint8_t { none, last, in_metadata };
inline constexpr const char* checksum_name = "dlpar.checksum";
inline constexpr std::string_view blank_checksum = "0000000000";

DLPAR_INLINE std::string safetensors_preamble(const TensorShapes& tensors, Index scalar_bytes,
                                              const Metadata& metadata, Checksum checksum);

/// The length and the header for tensors of `T` whose bytes follow in this order.
template <class T>
  requires std::same_as<T, float> || std::same_as<T, double>
std::string safetensors_preamble(const TensorShapes& tensors, const Metadata& metadata = {},
                                 Checksum checksum = Checksum::none) {
  return safetensors_preamble(tensors, sizeof(T), metadata, checksum);
}

}  // namespace detail

namespace io {

/// Beginnings of tensors' names, each with what is to stand in its place: `{{"module.", ""}}`. For
/// a name, the first that fits counts.
using Renaming = std::vector<std::pair<std::string, std::string>>;

/// An open safetensors file whose header has been checked against its size.
class Safetensors {
 public:
  static constexpr Index max_header_bytes = 100'000'000;  ///< The format's own limit.

  struct Entry {
    std::string dtype;
    Shape shape;
    Range bytes;  ///< In the file.

    bool is_real() const {
      return dtype == "F32" || dtype == "F64" || dtype == "F16" || dtype == "BF16";
    }
  };

  explicit Safetensors(const std::filesystem::path& path);
  Safetensors(const std::filesystem::path& path, const Renaming& rename);

  const std::map<std::string, Entry>& entries() const { return entries_; }
  const std::map<std::string, std::string>& metadata() const { return metadata_; }
  const detail::InputFile& file() const { return file_; }

  /// A tensor of real numbers, or some `rows` of its first axis, converted to `T`.
  template <std::floating_point T>
  Tensor<T> read(const std::string& name, std::optional<Range> rows = std::nullopt) const {
    const Entry& entry = real_entry(name);
    Index first = 0;
    if (rows) {
      if (entry.shape.rank() == 0 || rows->begin < 0 || rows->end > entry.shape[0]) {
        throw ShapeError(
            detail::text("rows [", rows->begin, ", ", rows->end, ") are outside ", name));
      }
      first = rows->begin * entry.shape.without_first().elements();
    }
    Tensor<T> tensor(rows ? entry.shape.with(0, rows->size()) : entry.shape);
    convert(entry, first, std::span<T>(tensor.begin(), tensor.end()));
    return tensor;
  }

  /// Throws unless the file has real numbers of that name.
  const Entry& real_entry(const std::string& name) const;

  // For the library.

  detail::Checksum checksum() const { return checksum_; }

 private:
  std::string read_header() const;

  Entry checked(const std::string& name, const detail::HeaderEntry& entry, Index data_start) const;

  void check_coverage(Index data_start) const;

  /// Fills `values` from the tensor's element number `first` on.
  template <std::floating_point T>
  void convert(const Entry& entry, Index first, std::span<T> values) const;

  detail::InputFile file_;
  std::map<std::string, Entry> entries_;
  detail::Metadata metadata_;
  detail::Checksum checksum_ = detail::Checksum::none;
};

}  // namespace io

namespace detail {

/// Of a file that has that `key`.
DLPAR_INLINE Index version_of(const io::Safetensors& file, const char* key, const char* what,
                              Index newest);

inline Checksum checksum_of(const io::Safetensors& file) { return file.checksum(); }

/// In a file whose checksum is in this metadata.
DLPAR_INLINE Range place_of_checksum(const Metadata& metadata);

}  // namespace detail
}  // namespace dlpar

#ifndef DLPAR_COMPILED
#include <dlpar/io/formats/safetensors_impl.hpp>
#endif
