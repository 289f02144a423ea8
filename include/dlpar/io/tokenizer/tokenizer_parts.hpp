#pragma once

#include <optional>
#include <string>
#include <vector>

#include <dlpar/io/tokenizer/added_tokens.hpp>
#include <dlpar/io/tokenizer/merges.hpp>
#include <dlpar/io/tokenizer/word_pattern.hpp>

namespace dlpar::detail {

/// What a tokenizer's files say, in the order in which a text meets it.
struct TokenizerParts {
  AddedTokens added;
  std::vector<WordPattern> cuts;  ///< Each cuts the pieces that the one before has left.
  bool adds_space = false;        ///< Before each of those pieces that starts with none.
  std::optional<WordPattern> last_cut;
  bool takes_whole_words = false;  ///< A word that is in the vocabulary needs no merges.
  Vocabulary vocabulary;
  Merges merges;
  std::vector<Token> before;  ///< Around the whole text.
  std::vector<Token> after;

  void add_token(const std::string& content, const AddedToken& token) {
    added.add(content, token);
    vocabulary.rename(token.token, content);
  }

  void cut_as_gpt2() {
    last_cut.emplace(
        R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)");
  }
};

}  // namespace dlpar::detail
