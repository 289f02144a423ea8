// Reads a text file, compressed by gzip or not, as UTF-8 with "\n" at the ends of its lines.
#pragma once

#include <iconv.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include <dlpar/core/utf8.hpp>
#include <dlpar/io/formats/byte_stream.hpp>
#include <dlpar/io/formats/sniff.hpp>
#include <dlpar/io/memory_limit.hpp>

namespace dlpar::detail {

/// The number of the line in which some text ends.
inline Index line_after(std::string_view start) {
  return std::count(start.begin(), start.end(), '\n') + 1;
}

/// Without white space at its ends, the no-break space included.
constexpr std::string_view trimmed(std::string_view word) {
  constexpr std::string_view no_break = "\xC2\xA0";
  const auto is_space = [](char c) { return c == ' ' || c == '\t' || c == '\n'; };
  while (!word.empty() && (is_space(word.front()) || word.starts_with(no_break))) {
    word.remove_prefix(is_space(word.front()) ? 1 : no_break.size());
  }
  while (!word.empty() && (is_space(word.back()) || word.ends_with(no_break))) {
    word.remove_suffix(is_space(word.back()) ? 1 : no_break.size());
  }
  return word;
}

inline std::string read_decompressed(const std::filesystem::path& path) {
  // The bytes, the text and what is parsed from that are in memory together.
  constexpr double copies = 4;
  require_memory(path, copies * static_cast<double>(InputFile(path).size()), "");
  const auto stream = open_decompressed(path);
  std::string bytes;
  std::array<char, 1 << 15> buffer{};
  while (const Index count = stream->read(std::as_writable_bytes(std::span(buffer)))) {
    require_memory(path, copies * static_cast<double>(bytes.size()), "");
    bytes.append(buffer.data(), count);
  }
  return bytes;
}

inline std::string to_utf8(const std::filesystem::path& path, std::string bytes,
                           const std::string& encoding) {
  const auto opened = ::iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<std::intptr_t>(opened) == -1) {
    reject_file(path, "cannot be read as ", encoding, ", an encoding that iconv does not know");
  }
  const std::unique_ptr<void, int (*)(iconv_t)> converter(opened, &::iconv_close);
  std::string utf8;
  utf8.reserve(bytes.size());
  char* in = bytes.data();
  for (std::size_t left = bytes.size(); left > 0;) {
    std::array<char, 1 << 15> buffer{};
    char* out = buffer.data();
    std::size_t room = buffer.size();
    const bool stuck = ::iconv(opened, &in, &left, &out, &room) == SIZE_MAX && errno != E2BIG;
    utf8.append(buffer.data(), out);
    if (stuck) {
      reject_file(path, "line ", line_after(utf8), " is not ", encoding,
                  " text; save the file as UTF-8, or give its encoding, such as CP1252");
    }
  }
  return utf8;
}

/// A byte-order mark overrules `encoding`.
inline std::string decode_text(const std::filesystem::path& path, std::string bytes,
                               std::string encoding) {
  if (bytes.starts_with("PK\3\4")) {
    reject_file(path, "is a ZIP archive or a spreadsheet; unpack it, or save it as text");
  }
  if (bytes.starts_with("version https://")) {
    reject_file(path, "is not the data", guess_content(bytes));
  }
  if (bytes.starts_with(utf8_mark)) encoding = "UTF-8";
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) encoding = "UTF-16";
  std::string content = to_utf8(path, std::move(bytes), encoding);

  std::size_t kept = 0;
  std::size_t next = 0;
  while (std::string_view(content).substr(next).starts_with(utf8_mark)) next += utf8_mark.size();
  for (; next < content.size(); ++next) {
    const char c = content[next];
    if (c == '\0') {
      reject_file(path, "line ", line_after({content.data(), kept}),
                  " has a zero byte: the file is not text, or its encoding must be given, such as "
                  "UTF-16LE");
    }
    // glibc's iconv lets numbers beyond Unicode through.
    if (static_cast<unsigned char>(c) >= 0xF4 &&
        utf8_length(std::string_view(content).substr(next)) == 0) {
      reject_file(path, "line ", line_after({content.data(), kept}),
                  " is not UTF-8 text; give its encoding, such as CP1252");
    }
    if (c != '\r' || content[next + 1] != '\n') content[kept++] = c == '\r' ? '\n' : c;
  }
  content.resize(kept);
  if (content.ends_with('\x1A')) content.pop_back();  // DOS's end of file
  return content;
}

/// For formats that are never HTML, where a web page is a download that went wrong.
inline std::string read_text(const std::filesystem::path& path, std::string encoding = "UTF-8") {
  std::string bytes = read_decompressed(path);
  if (bytes.starts_with("<!") || bytes.starts_with("<html")) {
    reject_file(path, "is not the data", guess_content(bytes));
  }
  return decode_text(path, std::move(bytes), std::move(encoding));
}

}  // namespace dlpar::detail
