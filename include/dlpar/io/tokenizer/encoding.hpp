// Turns one text into tokens: added tokens are found, the rest is cut into words, and each word's
// bytes are merged.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include <dlpar/io/tokenizer/tokenizer_parts.hpp>

namespace dlpar::detail {

class TextEncoder {
 public:
  /// It borrows both.
  TextEncoder(const TokenizerParts& parts, std::string_view whole) : parts_(parts), whole_(whole) {}

  std::vector<Token> tokens(bool with_special) && {
    require_utf8();
    if (with_special) tokens_ = parts_.before;
    parts_.added.split(
        whole_, [&](std::string_view run) { add_piece(run, 0); },
        [&](Token token) { tokens_.push_back(token); });
    if (with_special) tokens_.insert(tokens_.end(), parts_.after.begin(), parts_.after.end());
    return std::move(tokens_);
  }

 private:
  static constexpr std::size_t most_known_words = 1 << 18;

  Index line_at(std::size_t place) const {
    const std::string_view before = whole_.substr(0, place);
    return std::count(before.begin(), before.end(), '\n') + 1;
  }

  void require_utf8() const {
    for (std::size_t at = 0; at < whole_.size();) {
      const std::size_t length = utf8_length(whole_.substr(at));
      if (length == 0) throw Error(text("line ", line_at(at), " of the text is not UTF-8"));
      at += length;
    }
  }

  /// Into the matches, and what lies between them.
  void cut(const WordPattern& pattern, std::string_view piece,
           FunctionRef<void(std::string_view)> take) {
    for (Index at = 0; at < std::ssize(piece);) {
      const Range match = matcher_.next(pattern, piece, at);
      if (match.begin > at) take(piece.substr(at, match.begin - at));
      if (!match.empty()) take(piece.substr(match.begin, match.size()));
      at = match.end;
    }
  }

  void add_piece(std::string_view piece, std::size_t cuts_made) {
    if (cuts_made < parts_.cuts.size()) {
      return cut(parts_.cuts[cuts_made], piece,
                 [&](std::string_view part) { add_piece(part, cuts_made + 1); });
    }
    std::string spaced;
    if (parts_.adds_space && !piece.starts_with(' ')) piece = spaced.append(" ").append(piece);
    if (!parts_.last_cut) return add_word(piece);
    cut(*parts_.last_cut, piece, [&](std::string_view word) { add_word(word); });
  }

  void add_word(std::string_view word) {
    std::string key(word);
    if (const auto known = known_.find(key); known != known_.end()) {
      for (Index i = known->second.begin; i < known->second.end; ++i) tokens_.push_back(tokens_[i]);
      return;
    }
    const Index first = std::ssize(tokens_);
    if (const auto whole = parts_.takes_whole_words ? parts_.vocabulary.find(word) : std::nullopt) {
      tokens_.push_back(*whole);
    } else {
      word_.clear();
      for (const char byte : word) word_.push_back(token_of(byte));
      parts_.merges.apply(word_);
      tokens_.insert(tokens_.end(), word_.begin(), word_.end());
    }
    if (known_.size() < most_known_words)
      known_.emplace(std::move(key), Range{first, std::ssize(tokens_)});
  }

  /// Some vocabularies lack rare controls. To drop those would change the text without a word.
  Token token_of(char byte) const {
    if (const std::optional<Token> token = parts_.vocabulary.find({&byte, 1})) return *token;
    throw Error(text("line ", line_at(whole_.find(byte)), " of the text has the byte ",
                     escape_of(static_cast<unsigned char>(byte), true),
                     ", for which the tokenizer has no token"));
  }

  const TokenizerParts& parts_;
  std::string_view whole_;
  WordPattern::Matcher matcher_;
  std::vector<Token> tokens_;
  std::vector<Token> word_;
  std::unordered_map<std::string, Range> known_;  // where a word's tokens first stand
};

}  // namespace dlpar::detail
