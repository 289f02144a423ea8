// Opens your own text, as a check before training. The snippets of docs/text.md.
//
//   own_text MODEL TEXT        prints the text's tokens
//   own_text --bytes TEXT      describes the samples of a text without a tokenizer
//   own_text --tokens FILE     describes those of a file of tokens

#include <iostream>
#include <span>
#include <string>
#include <vector>

#include <dlpar/tokenizer.hpp>

using namespace dlpar;
using Path = std::filesystem::path;

namespace {

void print(std::span<const Token> tokens) {
  for (const Token token : tokens) std::cout << token << ' ';
  std::cout << '\n';
}

void describe(const TokenDataset& data) {
  std::cout << data.size() << " samples of " << data.input_shape() << "; the first targets are\n";
  std::vector<Token> target(data.target_shape().elements());
  data.read_target(0, std::span(target));
  print(target);
}

void encode(const Path& folder, const Path& path) {
  const io::Tokenizer tokenizer(folder);
  const std::vector<Token> tokens = tokenizer.encode(io::read_text(path));
  print(tokens);
}

void open_bytes(const Path& path) {
  const auto data = TokenDataset::of_bytes(io::read_text(path), 128);
  describe(data);
}

void open_tokens(const Path& path) {
  const TokenDataset data = io::open_tokens(path, 256);
  describe(data);
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string first = argc == 3 ? argv[1] : "-";
  if (first == "--bytes") {
    open_bytes(argv[2]);
  } else if (first == "--tokens") {
    open_tokens(argv[2]);
  } else if (!first.starts_with('-')) {
    encode(first, argv[2]);
  } else {
    std::cerr << "usage: own_text MODEL TEXT | --bytes TEXT | --tokens FILE\n";
    return 2;
  }
} catch (const std::exception& error) {
  std::cerr << "error: " << printable(error.what()) << '\n';
  return 1;
}
