#pragma once

#include <dlpar/io/datasets/text.hpp>
#include <dlpar/io/formats/text_file.hpp>
#include <dlpar/io/formats/token_file.hpp>

namespace dlpar::io {

DLPAR_INLINE std::string read_text(const std::filesystem::path& path, const std::string& encoding) {
  return detail::decode_text(path, detail::read_decompressed(path), encoding);
}

DLPAR_INLINE TokenDataset open_tokens(const std::filesystem::path& path, Index context,
                                      const TokenFileOptions& options) {
  const auto file = std::make_shared<const detail::TokenFile>(path, options.token_bytes);
  try {
    return {file->size(), [file](Index first, std::span<Index> out) { file->read(first, out); },
            context};
  } catch (const Error& error) {
    detail::reject_file(path, error.what());
  }
}

}  // namespace dlpar::io
