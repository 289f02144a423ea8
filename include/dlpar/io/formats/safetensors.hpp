// The safetensors format: the header's length as 8 little-endian bytes, the JSON header, and the
// tensors' bytes, little-endian and row-major, without gaps.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <dlpar/core/number_text.hpp>
#include <dlpar/io/file.hpp>
#include <dlpar/io/formats/half.hpp>
#include <dlpar/io/formats/json_text.hpp>
#include <dlpar/io/formats/safetensors_header.hpp>
#include <dlpar/io/formats/sniff.hpp>
#include <dlpar/tensor/tensor.hpp>

namespace dlpar {
namespace detail {

static_assert(std::endian::native == std::endian::little,
              "dlpar::io needs a little-endian machine");

/// 0 for a type that the format does not have.
constexpr Index dtype_bits(std::string_view dtype) {
  if (dtype == "BOOL" || dtype == "U8" || dtype == "I8" || dtype.starts_with("F8_")) return 8;
  if (dtype == "I16" || dtype == "U16" || dtype == "F16" || dtype == "BF16") return 16;
  if (dtype == "I32" || dtype == "U32" || dtype == "F32") return 32;
  if (dtype == "I64" || dtype == "U64" || dtype == "F64" || dtype == "C64") return 64;
  if (dtype.starts_with("F6_")) return 6;
  return dtype == "F4" ? 4 : 0;
}

/// Where a file has its CRC-32. A checkpoint's is a last tensor of four bytes, and covers all
/// before it. Weights must have no tensor that PyTorch does not expect, so theirs is ten digits in
/// the metadata, and covers the whole file with zeros in their place.
enum class Checksum : std::uint8_t { none, last, in_metadata };
inline constexpr const char* checksum_name = "dlpar.checksum";
inline constexpr std::string_view blank_checksum = "0000000000";

inline std::string start_of_header(const Metadata& metadata) {
  std::string header = R"({"__metadata__":{"format":"pt")";
  for (const auto& [key, value] : metadata) {
    if (key != "format") header += ',' + json_string(key) + ':' + json_string(value);
  }
  return header + '}';
}

/// The length and the header for tensors of `T` whose bytes follow in this order.
template <class T>
  requires std::same_as<T, float> || std::same_as<T, double>
std::string safetensors_preamble(const std::vector<std::pair<std::string, Shape>>& tensors,
                                 const Metadata& metadata = {},
                                 Checksum checksum = Checksum::none) {
  std::string header = start_of_header(metadata);
  if (checksum == Checksum::in_metadata) header += ' ';  // No other writer puts one here.
  Index offset = 0;
  for (const auto& [name, shape] : tensors) {
    const Index begin = std::exchange(offset, offset + shape.elements() * Index{sizeof(T)});
    header += text(',', json_string(name), R"(:{"dtype":"F)", 8 * sizeof(T), R"(","shape":)", shape,
                   R"(,"data_offsets":[)", begin, ',', offset, "]}");
  }
  if (checksum == Checksum::last) {
    header += text(",\"", checksum_name, R"(":{"dtype":"U8","shape":[4],"data_offsets":[)", offset,
                   ',', offset + 4, "]}");
  }
  header += '}';
  header.resize(round_up(std::ssize(header), 8), ' ');  // so that the tensors are aligned
  const auto length = std::bit_cast<std::array<char, 8>>(std::uint64_t{header.size()});
  return std::string(length.begin(), length.end()) + header;
}

}  // namespace detail

namespace io {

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

  explicit Safetensors(const std::filesystem::path& path) : file_(path) {
    const std::string header = read_header();
    try {
      const Index data_start = 8 + std::ssize(header);
      detail::Header parsed = detail::HeaderParser::parse(header);
      metadata_ = std::move(parsed.metadata);
      for (const auto& [name, entry] : parsed.entries) {
        entries_.emplace(name, checked(name, entry, data_start));
      }
      check_coverage(data_start);
    } catch (const Error& error) {
      detail::reject_file(path, error.what());
    }
  }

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
    if (entry.dtype == "F32") convert<float>(entry, first, tensor, std::identity{});
    if (entry.dtype == "F64") convert<double>(entry, first, tensor, std::identity{});
    if (entry.dtype == "F16")
      convert<detail::Half>(entry, first, tensor, [](detail::Half half) { return half.value(); });
    if (entry.dtype == "BF16")
      convert<detail::Bfloat>(entry, first, tensor,
                              [](detail::Bfloat half) { return half.value(); });
    return tensor;
  }

  /// Throws unless the file has real numbers of that name.
  const Entry& real_entry(const std::string& name) const {
    const auto found = entries_.find(name);
    if (found == entries_.end()) {
      detail::reject_file(file_.path(), "has no tensor ", name,
                          entries_.empty() ? "" : "; its first is " + entries_.begin()->first);
    }
    if (!found->second.is_real()) {
      detail::reject_file(file_.path(), name, " is ", found->second.dtype,
                          ", not F16, BF16, F32 or F64");
    }
    return found->second;
  }

 private:
  std::string read_header() const {
    std::array<char, 8> start{};
    if (file_.size() < 8) detail::reject_file(file_.path(), "is too short for a safetensors file");
    file_.read(0, std::as_writable_bytes(std::span(start)));
    const auto length = std::bit_cast<std::uint64_t>(start);
    if (length > max_header_bytes) {
      detail::reject_file(file_.path(), "is not a safetensors file, whose header has at most ",
                          max_header_bytes, " bytes",
                          detail::guess_content({start.data(), start.size()}));
    }
    if (static_cast<Index>(length) > file_.size() - 8) {
      detail::reject_file(file_.path(), "ends inside its header of ", length, " bytes",
                          detail::guess_content({start.data(), start.size()}));
    }
    std::string header(length, ' ');
    file_.read(8, std::as_writable_bytes(std::span(header)));
    return header;
  }

  Entry checked(const std::string& name, const detail::HeaderEntry& entry, Index data_start) const {
    using detail::text;
    if (!entry.dtype || !entry.shape || !entry.offsets || entry.offsets->size() != 2) {
      throw Error(text(name, " needs a dtype, a shape and two data_offsets"));
    }
    const Index bits = detail::dtype_bits(*entry.dtype);
    if (bits == 0) throw Error(text(name, " has the unknown dtype ", *entry.dtype));
    Shape shape;
    try {
      shape = Shape(*entry.shape);
    } catch (const ShapeError& error) {
      throw Error(text(name, ": ", error.what()));
    }
    const Range bytes{entry.offsets->front(), entry.offsets->back()};
    if (shape.elements() * bits % 8 != 0 || bytes.size() != shape.elements() * bits / 8) {
      throw Error(text(name, " is ", *entry.dtype, ' ', shape, ", but its data_offsets span ",
                       bytes.size(), " bytes"));
    }
    if (bytes.end > file_.size() - data_start) {
      throw Error(text("ends before the data of ", name, " does"));
    }
    return {*entry.dtype, shape, {data_start + bytes.begin, data_start + bytes.end}};
  }

  void check_coverage(Index data_start) const {
    std::vector<std::pair<Index, Index>> spans;
    spans.reserve(entries_.size());
    for (const auto& [name, entry] : entries_) {
      spans.emplace_back(entry.bytes.begin, entry.bytes.end);
    }
    std::sort(spans.begin(), spans.end());
    Index covered = data_start;
    for (const auto& [begin, end] : spans) {
      if (begin != std::exchange(covered, end)) {
        throw Error(detail::text("its tensors overlap or leave a gap at byte ", begin));
      }
    }
    if (covered != file_.size()) {
      throw Error(detail::text("has ", file_.size() - covered, " bytes after its last tensor"));
    }
  }

  template <class Stored, class T, class Decode>
  void convert(const Entry& entry, Index first, Tensor<T>& tensor, Decode decode) const {
    std::vector<Stored> stored(tensor.size());
    file_.read(entry.bytes.begin + first * Index{sizeof(Stored)},
               std::as_writable_bytes(std::span(stored)));
    std::transform(stored.begin(), stored.end(), tensor.begin(),
                   [&](Stored value) { return static_cast<T>(decode(value)); });
  }

  detail::InputFile file_;
  std::map<std::string, Entry> entries_;
  detail::Metadata metadata_;
};

}  // namespace io

namespace detail {

/// Of a file that has that `key`.
inline Index version_of(const io::Safetensors& file, const char* key, const char* what,
                        Index newest) {
  const std::string& words = file.metadata().at(key);
  const Index version = parse_number<Index>(words).value_or(0);
  if (version >= 1 && version <= newest) return version;
  reject_file(file.file().path(), "is a ", what, " of version ", words,
              ", which needs a newer dlpar");
}

/// Other programs lay a file out otherwise when they save it again, and its checksum is then void.
inline Checksum checksum_of(const io::Safetensors& file) {
  const bool is_checkpoint = file.metadata().contains("dlpar.checkpoint");
  if (!is_checkpoint && !file.metadata().contains(checksum_name)) return Checksum::none;
  const std::string own = start_of_header(file.metadata()) + (is_checkpoint ? "" : " ");
  std::string start(std::min(std::ssize(own), file.file().size() - 8), ' ');
  file.file().read(8, std::as_writable_bytes(std::span(start)));
  if (start != own) return Checksum::none;
  return is_checkpoint ? Checksum::last : Checksum::in_metadata;
}

/// In a file whose checksum is in this metadata.
inline Range place_of_checksum(const Metadata& metadata) {
  const std::string key = text(',', json_string(checksum_name), ":\"");
  const auto begin = static_cast<Index>(8 + start_of_header(metadata).find(key) + key.size());
  return {begin, begin + std::ssize(blank_checksum)};
}

}  // namespace detail
}  // namespace dlpar
