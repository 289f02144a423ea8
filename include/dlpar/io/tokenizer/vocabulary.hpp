// The bytes that each token stands for.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include <dlpar/core/error.hpp>
#include <dlpar/core/utf8.hpp>
#include <dlpar/data/token.hpp>

namespace dlpar::detail {

/// Files spell each byte as a visible character: a visible byte of Latin-1 as itself, and the other
/// 68 in turn from U+0100 on. Nothing, if `spelling` has any other character.
inline std::optional<std::string> spelt_bytes(std::string_view spelling) {
  static constexpr auto byte_of = [] {
    std::array<int, 256 + 68> table{};
    table.fill(-1);
    for (int byte = 0, next = 256; byte < 256; ++byte) {
      const bool is_visible = (byte > 32 && byte < 127) || (byte > 160 && byte != 173);
      table.at(is_visible ? byte : next++) = byte;
    }
    return table;
  }();
  std::string bytes;
  while (!spelling.empty()) {
    const std::size_t length = utf8_length(spelling);
    const char32_t code = length == 0 ? 0 : code_point(spelling.substr(0, length));
    if (code >= byte_of.size() || byte_of[code] < 0) return std::nullopt;
    bytes += static_cast<char>(byte_of[code]);
    spelling.remove_prefix(length);
  }
  return bytes;
}

class Vocabulary {
 public:
  /// One that is not spelt in bytes, as special tokens may be, is never made by a merge.
  void add(std::string_view spelling, Token token) {
    const std::optional<std::string> bytes = spelt_bytes(spelling);
    if (has(token)) throw Error(text("the token ", token, " is in the vocabulary twice"));
    rename(token, bytes.value_or(std::string(spelling)));
    if (bytes) tokens_.emplace(*bytes, token);
  }

  /// Only for decoding.
  void rename(Token token, std::string_view bytes) {
    bytes_[token] = bytes;
    size_ = std::max<Index>(size_, token + 1);
  }

  Index size() const { return size_; }
  bool has(Token token) const { return bytes_.contains(token); }

  std::optional<Token> find(std::string_view bytes) const {
    const auto found = tokens_.find(std::string(bytes));
    return found == tokens_.end() ? std::nullopt : std::optional(found->second);
  }

  const std::string& bytes_of(Token token) const {
    const auto found = bytes_.find(token);
    if (found == bytes_.end()) throw Error(text("the tokenizer has no token ", token));
    return found->second;
  }

 private:
  std::unordered_map<std::string, Token> tokens_;
  std::unordered_map<Token, std::string> bytes_;  // Tokens may leave gaps.
  Index size_ = 0;
};

}  // namespace dlpar::detail
