// Text, and files of tokens that were made from text.
#pragma once

#include <filesystem>
#include <string>

#include <dlpar/core/compiled.hpp>
#include <dlpar/data/token_dataset.hpp>

namespace dlpar::io {

/// As UTF-8, with "\n" at the ends of its lines. It may be compressed by gzip. A byte-order mark
/// overrules `encoding`.
std::string read_text(const std::filesystem::path& path, const std::string& encoding = "UTF-8");

struct TokenFileOptions {
  /// Of a file that has no header to say so: 1, 2, 4 or 8. By default 2, as nanoGPT writes.
  Index token_bytes = 0;
};

/// Of nanoGPT, llm.c or NumPy. It stays on the disk, and a sample is read when it is asked for.
TokenDataset open_tokens(const std::filesystem::path& path, Index context,
                         const TokenFileOptions& options = {});

}  // namespace dlpar::io

#ifndef DLPAR_COMPILED
#include <dlpar/io/datasets/text_impl.hpp>
#endif
