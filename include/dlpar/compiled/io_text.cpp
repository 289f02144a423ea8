// Text, and files of tokens.

#include <dlpar/io/datasets/text_impl.hpp>
