#pragma once

#include <dlpar/io/tokenizer/encoding.hpp>
#include <dlpar/io/tokenizer/tokenizer.hpp>
#include <dlpar/io/tokenizer/tokenizer_folder.hpp>

namespace dlpar::io {

DLPAR_INLINE Tokenizer::Tokenizer(const std::filesystem::path& path)
    : parts_(std::make_shared<const detail::TokenizerParts>(detail::read_tokenizer(path))) {}

DLPAR_INLINE Index Tokenizer::size() const { return parts_->vocabulary.size(); }

DLPAR_INLINE std::optional<Token> Tokenizer::find(std::string_view text) const {
  if (const detail::AddedToken* const added = parts_->added.find(text)) return added->token;
  return parts_->vocabulary.find(text);
}

DLPAR_INLINE std::vector<Token> Tokenizer::encode(std::string_view text,
                                                  const EncodeOptions& options) const {
  return detail::TextEncoder(*parts_, text).tokens(options.add_special_tokens);
}

DLPAR_INLINE std::string Tokenizer::decode(std::span<const Token> tokens) const {
  std::string bytes;
  for (const Token token : tokens) bytes += parts_->vocabulary.bytes_of(token);
  return bytes;
}

}  // namespace dlpar::io
