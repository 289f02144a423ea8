#pragma once

#include <Eigen/Core>
#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include <dlpar/core/number_text.hpp>
#include <dlpar/core/utf8.hpp>
#include <dlpar/io/formats/safetensors.hpp>
#include <dlpar/io/formats/safetensors_header.hpp>
#include <dlpar/io/formats/sniff.hpp>

namespace dlpar {

namespace detail {

/// 0 for a type that the format does not have.
constexpr Index dtype_bits(std::string_view dtype) {
  if (dtype == "BOOL" || dtype == "U8" || dtype == "I8" || dtype.starts_with("F8_")) return 8;
  if (dtype == "I16" || dtype == "U16" || dtype == "F16" || dtype == "BF16") return 16;
  if (dtype == "I32" || dtype == "U32" || dtype == "F32") return 32;
  if (dtype == "I64" || dtype == "U64" || dtype == "F64" || dtype == "C64") return 64;
  if (dtype.starts_with("F6_")) return 6;
  return dtype == "F4" ? 4 : 0;
}

/// Other programs lay a file out otherwise when they save it again, and its checksum is then void.
/// Ours starts with its metadata, "format" and then the rest sorted, and weights have a space after
/// that. How the strings are escaped does not count.
inline Checksum checksum_in(std::string_view header, const Header& parsed) {
  const bool is_checkpoint = parsed.metadata.contains("dlpar.checkpoint");
  if (!is_checkpoint && !parsed.metadata.contains(checksum_name)) return Checksum::none;
  if (!header.starts_with(R"({"__metadata__":{"format":"pt",")") ||
      !std::is_sorted(parsed.metadata_order.begin() + 1, parsed.metadata_order.end()))
    return Checksum::none;
  if (is_checkpoint) return Checksum::last;
  std::size_t end = 0;
  for (bool in_string = false; in_string || header[end] != '}'; end += header[end] == '\\' ? 2 : 1)
    in_string = in_string != (header[end] == '"');
  return header[end + 1] == ' ' ? Checksum::in_metadata : Checksum::none;
}

/// One key and its value. The header is joined from these, since their order counts, and a
/// `nlohmann::ordered_json` would take quadratic time for a model that names a million classes.
inline std::string json_member(std::string_view key, const nlohmann::json& value) {
  return nlohmann::json(as_utf8(key)).dump() + ':' + value.dump();
}

inline std::string start_of_header(const Metadata& metadata) {
  std::string header = R"({"__metadata__":{"format":"pt")";
  for (const auto& [key, value] : metadata) {
    if (key != "format") header += ',' + json_member(key, as_utf8(value));
  }
  return header + '}';
}

DLPAR_INLINE std::string safetensors_preamble(const TensorShapes& tensors, Index scalar_bytes,
                                              const Metadata& metadata, Checksum checksum) {
  std::string header = start_of_header(metadata);
  if (checksum == Checksum::in_metadata) header += ' ';  // No other writer puts one here.
  Index offset = 0;
  const auto add = [&](std::string_view name, const std::string& dtype, const Shape& shape,
                       Index bytes) {
    const Index begin = std::exchange(offset, offset + shape.elements() * bytes);
    nlohmann::json entry;
    entry["dtype"] = dtype;
    entry["shape"] = std::vector<Index>(shape.begin(), shape.end());
    entry["data_offsets"] = std::vector<Index>{begin, offset};
    header += ',' + json_member(name, entry);
  };
  for (const auto& [name, shape] : tensors)
    add(name, text('F', 8 * scalar_bytes), shape, scalar_bytes);
  if (checksum == Checksum::last) add(checksum_name, "U8", {4}, 1);
  header += '}';
  header.resize(round_up(std::ssize(header), 8), ' ');  // so that the tensors are aligned
  const auto length = std::bit_cast<std::array<char, 8>>(std::uint64_t{header.size()});
  return std::string(length.begin(), length.end()) + header;
}

DLPAR_INLINE Range place_of_checksum(const Metadata& metadata) {
  const std::string key = text(",\"", checksum_name, "\":\"");
  const auto begin = static_cast<Index>(8 + start_of_header(metadata).find(key) + key.size());
  return {begin, begin + std::ssize(blank_checksum)};
}

DLPAR_INLINE Index version_of(const io::Safetensors& file, const char* key, const char* what,
                              Index newest) {
  const std::string& words = file.metadata().at(key);
  const Index version = parse_number<Index>(words).value_or(0);
  if (version >= 1 && version <= newest) return version;
  reject_file(file.file().path(), "is a ", what, " of version ", words,
              ", which needs a newer dlpar");
}

}  // namespace detail

namespace io {

DLPAR_INLINE Safetensors::Safetensors(const std::filesystem::path& path, const Renaming& rename)
    : Safetensors(path) {
  std::map<std::string, Entry> renamed;
  for (const auto& entry : entries_) {
    std::string name = entry.first;
    const auto rule =
        std::ranges::find_if(rename, [&](const auto& one) { return name.starts_with(one.first); });
    // dlpar's own tensors are not the network's.
    if (rule != rename.end() && !name.starts_with("dlpar."))
      name.replace(0, rule->first.size(), rule->second);
    if (!renamed.emplace(name, entry.second).second)
      detail::reject_file(path, "two of its tensors would be called ", name);
  }
  entries_.swap(renamed);
}

DLPAR_INLINE Safetensors::Safetensors(const std::filesystem::path& path) : file_(path) {
  const std::string header = read_header();
  try {
    const Index data_start = 8 + std::ssize(header);
    detail::Header parsed = detail::HeaderParser::parse(header);
    checksum_ = detail::checksum_in(header, parsed);
    metadata_ = std::move(parsed.metadata);
    for (const auto& [name, entry] : parsed.entries) {
      entries_.emplace(name, checked(name, entry, data_start));
    }
    check_coverage(data_start);
  } catch (const Error& error) {
    detail::reject_file(path, error.what());
  }
}

DLPAR_INLINE const Safetensors::Entry& Safetensors::real_entry(const std::string& name) const {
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

DLPAR_INLINE std::string Safetensors::read_header() const {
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

DLPAR_INLINE Safetensors::Entry Safetensors::checked(const std::string& name,
                                                     const detail::HeaderEntry& entry,
                                                     Index data_start) const {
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

DLPAR_INLINE void Safetensors::check_coverage(Index data_start) const {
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

template <std::floating_point T>
void Safetensors::convert(const Entry& entry, Index first, std::span<T> values) const {
  const auto from = [&]<class Stored>(Stored /*kind*/) {
    std::vector<Stored> stored(values.size());
    file_.read(entry.bytes.begin + first * Index{sizeof(Stored)},
               std::as_writable_bytes(std::span(stored)));
    for (std::size_t i = 0; i < stored.size(); ++i) values[i] = static_cast<T>(stored[i]);
  };
  if (entry.dtype == "F32") from(float{});
  if (entry.dtype == "F64") from(double{});
  if (entry.dtype == "F16") from(Eigen::half{});
  if (entry.dtype == "BF16") from(Eigen::bfloat16{});
}

}  // namespace io

}  // namespace dlpar
