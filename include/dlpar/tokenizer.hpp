// The tokenizers of published language models. Link dlpar::tokenizer, which adds PCRE2 to
// dlpar::io.
#pragma once

// IWYU pragma: begin_exports
#include <dlpar/io/tokenizer/tokenizer.hpp>
#include <dlpar/text.hpp>
// IWYU pragma: end_exports
