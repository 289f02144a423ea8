#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <dlpar/core/compiled.hpp>
#include <dlpar/data/token.hpp>

namespace dlpar {
namespace detail {
struct TokenizerParts;
}  // namespace detail

namespace io {

struct EncodeOptions {
  /// Those that the model expects around a text, such as a first token. GPT-2 has none.
  bool add_special_tokens = true;
};

/// Byte-level BPE, as GPT-2, SmolLM2 and Llama 3 have it. Copies share the vocabulary, and threads
/// may use one at the same time.
class Tokenizer {
 public:
  /// From a Hugging Face folder, or from a `tokenizer.json` alone.
  explicit Tokenizer(const std::filesystem::path& path);

  /// One more than the highest token.
  Index size() const;
  /// The token that stands for just this text.
  std::optional<Token> find(std::string_view text) const;

  /// `text` must be UTF-8.
  std::vector<Token> encode(std::string_view text, const EncodeOptions& options = {}) const;
  /// A token may hold part of a character, so some tokens alone need not give UTF-8.
  std::string decode(std::span<const Token> tokens) const;

 private:
  std::shared_ptr<const detail::TokenizerParts> parts_;
};

}  // namespace io
}  // namespace dlpar

#ifndef DLPAR_COMPILED
#include <dlpar/io/tokenizer/tokenizer_impl.hpp>
#endif
