// Tokens one after another: bare, as nanoGPT writes them, or after llm.c's or NumPy's header.
#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <string_view>

#include <dlpar/io/formats/byte_order.hpp>
#include <dlpar/io/formats/npy_header_parser.hpp>
#include <dlpar/io/formats/npy_values.hpp>
#include <dlpar/io/formats/sniff.hpp>

namespace dlpar::detail {

class TokenFile {
 public:
  /// A width of 0 is none given.
  TokenFile(const std::filesystem::path& path, Index bare_width) : file_(path) {
    if (bare_width < 0 || bare_width > 8 || (bare_width & (bare_width - 1)) != 0)
      throw Error(text("token_bytes must be 1, 2, 4 or 8, not ", bare_width));
    std::string head(std::min<Index>(file_.size(), 4096), '\0');
    file_.read(0, std::as_writable_bytes(std::span(head)));
    const Index magic = number_at(head, 0, 4);
    if (head.starts_with("\x93NUMPY")) {
      read_numpy_header();
    } else if (magic == llmc_short_magic || magic == llmc_long_magic) {
      read_llmc_header(head);
    } else {
      take_as_bare(head, bare_width);
    }
  }

  Index size() const { return (file_.size() - start_) / type_.bytes; }

  void read(Index first, std::span<Index> tokens) const {
    read_npy_values(file_.path(), type_, first, tokens, [&](Index at, std::span<std::byte> bytes) {
      file_.read(start_ + at * type_.bytes, bytes);
    });
  }

 private:
  static constexpr Index llmc_short_magic = 20240520;
  static constexpr Index llmc_long_magic = 20240801;

  static Index number_at(std::string_view bytes, std::size_t place, std::size_t width) {
    return static_cast<Index>(
        unsigned_from(bytes.substr(std::min(place * width, bytes.size()), width)));
  }

  void read_numpy_header() {
    FileStream stream(file_.path());
    const NpyHeader header = read_npy_header(file_.path(), stream);
    if (header.shape.rank() != 1 || (header.type.kind != 'i' && header.type.kind != 'u'))
      reject_file(file_.path(), "must hold one axis of integers to be a file of tokens");
    type_ = header.type;
    start_ = header.data_start;
    require_tokens(header.shape[0]);
  }

  /// 256 numbers of four bytes: the magic, the version, the count, and zeros.
  void read_llmc_header(std::string_view head) {
    const bool is_short = number_at(head, 0, 4) == llmc_short_magic;
    type_.bytes = is_short ? 2 : 4;
    start_ = 1024;
    if (file_.size() < start_) reject_file(file_.path(), "ends inside its llm.c header");
    const Index known = is_short ? 1 : 7;
    if (const Index version = number_at(head, 1, 4); version != known)
      reject_file(file_.path(), "has version ", version, " of llm.c's header, not ", known);
    require_tokens(number_at(head, 2, 4));
  }

  void require_tokens(Index promised) const {
    if (file_.size() - start_ == promised * type_.bytes) return;
    reject_file(file_.path(), "has ", file_.size() - start_, " bytes after its header, which ",
                "promises ", promised, " tokens of ", type_.bytes, " bytes");
  }

  void take_as_bare(std::string_view head, Index width) {
    if (width == 0) reject_other_content(head);
    type_.bytes = width == 0 ? 2 : width;
    if (file_.size() % type_.bytes == 0) return;
    reject_file(file_.path(), "has ", file_.size(),
                " bytes, which is no whole number of tokens of ", type_.bytes, " bytes");
  }

  /// Any bytes would pass as bare tokens, and train as noise.
  void reject_other_content(std::string_view head) const {
    const char* const otherwise = "; if it does hold tokens of 2 bytes, set token_bytes to 2";
    if (head.starts_with("PK\3\4") || head.starts_with("\x1f\x8b\x08") ||
        head.starts_with("version https://"))
      reject_file(file_.path(), "is not a file of tokens", guess_content(head), otherwise);
    if (head.size() < 64) return;  // Too few to tell.
    // Half of the bytes of tokens are spread evenly, and so some are controls.
    const auto is_control = [](unsigned char c) { return c < '\t' || (c > '\r' && c < 0x1A); };
    if (std::none_of(head.begin(), head.end(), is_control))
      reject_file(file_.path(), "looks like text, which must be encoded first", otherwise);
    // Below a vocabulary of 2^18, the upper half of a wider token is at most 3.
    std::array<Index, 2> largest{};
    for (std::size_t i = 0; i < head.size() / 2; ++i)
      largest.at(i % 2) = std::max(largest.at(i % 2), number_at(head, i, 2));
    if (largest[1] <= 3 && largest[0] > 3)
      reject_file(file_.path(), "seems to need token_bytes of 4 or 8", otherwise);
  }

  InputFile file_;
  NpyType type_{'u', 2, std::endian::little};
  Index start_ = 0;
};

}  // namespace dlpar::detail
