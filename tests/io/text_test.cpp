#include <numeric>
#include <string>
#include <vector>

#include <dlpar/text.hpp>

#include "support/check.hpp"
#include "support/temporary_folder.hpp"

namespace dlpar::test::texts {
namespace {

using Tokens = std::vector<Token>;

std::string little_endian(const Tokens& numbers, int width) {
  std::string bytes;
  for (const Index number : numbers) {
    for (int i = 0; i < width; ++i) bytes += static_cast<char>(number >> 8 * i);
  }
  return bytes;
}

std::string llmc_header(Token magic, Token version, Token count) {
  return little_endian({magic, version, count}, 4) + std::string(1012, '\0');
}

std::string numpy_header(const std::string& type, const std::string& shape) {
  const std::string fields =
      "{'descr': '" + type + "', 'fortran_order': False, 'shape': (" + shape + "), }\n";
  return std::string("\x93NUMPY\1") + '\0' + little_endian({static_cast<Token>(fields.size())}, 2) +
         fields;
}

Tokens draw_tokens(Draw& draw, Index count, Index vocabulary) {
  Tokens tokens(count);
  for (Token& token : tokens) token = static_cast<Token>(draw.between(0, vocabulary - 1));
  return tokens;
}

void check_samples(const TokenDataset& data, const Tokens& tokens, Index context) {
  REQUIRE(data.size() == (std::ssize(tokens) - 1) / context);
  CHECK(data.input_shape() == Shape{context});
  CHECK(data.target_shape() == Shape{context});
  std::vector<float> input(context);
  std::vector<Index> target(context);
  for (Index sample = 0; sample < data.size(); ++sample) {
    data.read_input(sample, std::span(input));
    data.read_target(sample, std::span(target));
    CHECK(relative_error(input, std::span(tokens).subspan(sample * context, context)) == 0);
    CHECK(relative_error(target, std::span(tokens).subspan(sample * context + 1, context)) == 0);
  }
}

static_assert(DatasetOf<TokenDataset, float, Index> &&
              DatasetOf<Subset<TokenDataset>, double, Index>);

TEST_CASE("each target is the next token, in memory and in every kind of file") {
  const TemporaryFolder folder;
  for (Index seed = 0; seed < 30; ++seed) {
    CAPTURE(seed);
    Draw draw(seed);
    const Index context = draw.one_in(4) ? draw.between(1000, 2100) : draw.between(1, 40);
    const auto count = static_cast<Token>(draw.between(context + 1, 4 * context + 1));
    const Tokens small = draw_tokens(draw, count, draw.one_in(2) ? 65 : 50257);
    const Tokens large = draw_tokens(draw, count, 128256);
    const auto open = [&](const std::string& bytes, Index width = 0) {
      return io::open_tokens(folder.write("tokens", bytes), context, {.token_bytes = width});
    };
    check_samples(TokenDataset(large, context), large, context);
    check_samples(open(little_endian(small, 2)), small, context);
    check_samples(open(little_endian(large, 4), 4), large, context);
    check_samples(open(llmc_header(20240520, 1, count) + little_endian(small, 2)), small, context);
    check_samples(open(llmc_header(20240801, 7, count) + little_endian(large, 4)), large, context);
    check_samples(open(numpy_header("<i8", std::to_string(count) + ',') + little_endian(large, 8)),
                  large, context);
  }
}

TEST_CASE("bytes are tokens from 0 to 255") {
  check_samples(TokenDataset::of_bytes("a\xC3\xA9z!", 2), {97, 195, 169, 122, 33}, 2);
}

TEST_CASE("too few tokens, and tokens that a float cannot hold, are refused") {
  check_throws<Error>([] { TokenDataset({1, 2}, 2); }, {"at least 3 tokens", "there are 2"});
  check_throws<Error>([] { TokenDataset({1, 2}, 0); }, {"the context must be"});
  const TokenDataset data({1, 1 << 24, 3, -1, 5}, 2);
  std::vector<float> input(2);
  check_throws<Error>([&] { data.read_input(0, std::span(input)); }, {"token 1 is 16777216"});
  check_throws<Error>([&] { data.read_input(1, std::span(input)); }, {"token 3 is -1"});
  check_throws<ShapeError>([&] { data.read_input(2, std::span(input)); }, {"no sample 2"});
}

TEST_CASE("a file that would pass as other tokens is refused, with the cause") {
  const TemporaryFolder folder;
  Draw draw(1);
  const Tokens tokens = draw_tokens(draw, 100, 50257);
  const std::string body = little_endian(tokens, 2);
  const std::vector<std::pair<std::string, const char*>> cases{
      {"", "there are 0"},
      {body + 'x', "no whole number of tokens"},
      {little_endian(tokens, 4), "token_bytes of 4 or 8"},
      {little_endian(tokens, 8), "token_bytes of 4 or 8"},
      {std::string(50, 'a') + "\r\nДа\t" + std::string(51, 'b'), "looks like text"},
      {"\x1f\x8b\x08" + body + 'x', "gzip"},
      {"PK\3\4" + body, "ZIP"},
      {"version https://", "Git LFS"},
      {llmc_header(20240520, 1, 101) + body, "promises 101 tokens"},
      {llmc_header(20240520, 2, 100) + body, "version 2"},
      {llmc_header(20240520, 1, 100).substr(0, 500), "ends inside"},
      {numpy_header("<u2", "10, 10") + body, "one axis of integers"},
      {numpy_header("<f2", "100,") + body, "one axis of integers"}};
  for (const auto& refused : cases) {
    check_throws<FileError>([&] { io::open_tokens(folder.write("a.bin", refused.first), 4); },
                            {"a.bin: ", refused.second});
  }
  const auto path = folder.write("a.bin", std::string(100, 'a'));
  check_samples(io::open_tokens(path, 4, {.token_bytes = 2}), Tokens(50, 0x6161), 4);
  check_throws<Error>([&] { io::open_tokens(path, 4, {.token_bytes = 3}); }, {"1, 2, 4 or 8"});
}

TEST_CASE("text is the same however it was saved, and may be HTML") {
  const TemporaryFolder folder;
  const std::string plain = "<!é\nb\n";
  CHECK(io::read_text(folder.write("a", plain)) == plain);
  CHECK(io::read_text(folder.write("a", "\xEF\xBB\xBF<!é\r\nb\r")) == plain);
  CHECK(io::read_text(folder.write("a", little_endian({0xFEFF, '<', '!', 0xE9, 10, 'b', 10}, 2))) ==
        plain);
  const auto latin = folder.write("a", "<!\xE9\nb\n");
  CHECK(io::read_text(latin, "CP1252") == plain);
  check_throws<FileError>([&] { io::read_text(latin); }, {"line 1", "CP1252"});
  check_throws<FileError>([&] { io::read_text(folder.write("a", "\n\xF7\x80\x80\x80")); },
                          {"line 2", "not UTF-8"});
}

}  // namespace
}  // namespace dlpar::test::texts
