// Byte-level BPE, and the files that describe it.

#include <dlpar/io/tokenizer/tokenizer_impl.hpp>
