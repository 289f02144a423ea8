// The header of an NPY file: "\x93NUMPY", a version, a length, and a Python literal such as
//
//   {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
#pragma once

#include <algorithm>
#include <bit>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <dlpar/core/number_text.hpp>
#include <dlpar/io/formats/byte_order.hpp>
#include <dlpar/io/formats/byte_stream.hpp>
#include <dlpar/io/formats/npy_header.hpp>
#include <dlpar/io/formats/sniff.hpp>

namespace dlpar::detail {

/// Throws `Error`.
class NpyDictionary {
 public:
  explicit NpyDictionary(std::string_view literal) : whole_(literal), rest_(literal) {}

  NpyHeader parse() {
    std::optional<NpyType> type;
    std::optional<bool> fortran_order;
    std::optional<Shape> shape;
    expect(accept("{"), "{");
    while (!accept("}")) {
      const std::string_view key = quoted();
      expect(accept(":"), ":");
      if (key == "descr" && !type) {
        type = descr();
      } else if (key == "fortran_order" && !fortran_order) {
        fortran_order = accept("True");
        expect(*fortran_order || accept("False"), "True or False");
      } else {
        expect(key == "shape" && !shape, "descr, fortran_order and shape, once each,");
        shape = sizes();
      }
      expect(accept(",") || rest_.starts_with('}'), ", or }");
    }
    expect(type && fortran_order && shape, "descr, fortran_order and shape");
    skip_spaces();
    expect(rest_.empty(), "nothing more");
    return {*type, *fortran_order, *shape};
  }

 private:
  NpyType descr() {
    if (accept("[")) throw Error("holds a structured array; save each field as its own array");
    const std::string_view whole = quoted();
    std::string_view code = whole;
    NpyType type;
    if (code.starts_with('<')) type.order = std::endian::little;
    if (code.starts_with('>')) type.order = std::endian::big;
    if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
    for (const std::string_view known :
         {"b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"}) {
      if (code == known) return {code[0], code[1] - '0', type.order};
    }
    if (code.starts_with('O')) {
      throw Error("holds pickled Python objects; save it with astype('float32')");
    }
    throw Error(text("has the dtype ", whole.substr(0, 32),
                     "; only booleans, integers and reals of up to 64 bits are read"));
  }

  Shape sizes() {
    std::vector<Index> found;
    expect(accept("("), "(");
    while (!accept(")")) {
      const std::string_view digits = rest_.substr(0, rest_.find_first_not_of("0123456789"));
      const auto size = parse_number<Index>(digits);
      expect(size.has_value(), "a size");
      found.push_back(*size);
      rest_.remove_prefix(digits.size());
      accept("L");  // Python 2's long integers
      expect(accept(",") || rest_.starts_with(')'), ", or )");
    }
    return Shape(found);
  }

  std::string_view quoted() {
    const char quote = accept("'") ? '\'' : '"';
    expect(quote == '\'' || accept("\""), "a string");
    const std::string_view content = rest_.substr(0, rest_.find(quote));
    expect(content.size() < rest_.size(), "the end of a string");
    rest_.remove_prefix(content.size() + 1);
    return content;
  }

  void skip_spaces() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  bool accept(std::string_view token) {
    skip_spaces();
    const bool found = rest_.starts_with(token);
    if (found) rest_.remove_prefix(token.size());
    return found;
  }

  void expect(bool holds, const char* what) const {
    if (holds) return;
    throw Error(text("its header is damaged: expected ", what, " at character ",
                     whole_.size() - rest_.size() + 1));
  }

  std::string_view whole_;
  std::string_view rest_;
};

/// Leaves `stream` at the values, having checked that it can hold them.
inline NpyHeader read_npy_header(const std::filesystem::path& path, ByteStream& stream) {
  constexpr Index max_header_bytes = 65535;
  const auto next = [&](Index count) {
    std::string bytes(count, '\0');
    bytes.resize(stream.read(std::as_writable_bytes(std::span(bytes))));
    return bytes;
  };
  const std::string start = next(8);
  if (start.empty()) reject_file(path, "is empty");
  if (start.starts_with("PK")) reject_file(path, "is a ZIP archive; open an NPZ file with io::Npz");
  if (start.size() < 8 || !start.starts_with("\x93NUMPY")) {
    reject_file(path, "is not an NPY file", guess_content(start));
  }
  const int version = static_cast<unsigned char>(start[6]);
  if (version < 1 || version > 3) {
    reject_file(path, "has NPY version ", version, "; versions 1 to 3 are read");
  }
  const Index length_bytes = version == 1 ? 2 : 4;
  const auto length = static_cast<Index>(unsigned_from(next(length_bytes)));
  if (length > max_header_bytes) {
    reject_file(path, "has a header of ", length, " bytes; the limit is ", max_header_bytes);
  }
  const std::string literal = next(length);
  if (length == 0 || std::ssize(literal) < length) reject_file(path, "ends inside its header");

  NpyHeader header;
  try {
    header = NpyDictionary(literal).parse();
  } catch (const Error& error) {
    reject_file(path, error.what());
  }
  header.data_start = 8 + length_bytes + length;
  if (static_cast<double>(header.data_start + header.data_bytes()) > stream.capacity()) {
    reject_file(path, "is too short for the ", header.shape, " values that its header promises");
  }
  return header;
}

}  // namespace dlpar::detail
