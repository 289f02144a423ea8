// Users' text stays text.
#include <dlpar/core/error.hpp>
#include <dlpar/core/text_table.hpp>

#include "support/check.hpp"

namespace test_of_core_printable {

using namespace dlpar;
using namespace dlpar::test;
using namespace std::string_literals;

TEST_CASE("an error's message cannot steer a terminal") {
  CHECK(FileError("a\x1b[2J\r\n\t\x7f\0b"s).what() == R"(a\x1b[2J\r\n\t\x7f\x00b)"s);
  CHECK(Error("\xC2\x9B \x9B \xE9 \xE2\x80").what() == R"(\u009b \x9b \xe9 \xe2\x80)"s);
  CHECK(Error(std::string{'\xE2', '\x80', '\xAE'}).what() == "\\u202e"s);
  CHECK(Error("café 猫 🐈 C:\\new").what() == "café 猫 🐈 C:\\new"s);
}

TEST_CASE("property: printable text is UTF-8 without controls, and stays as it is") {
  for (Index seed = 0; seed < 200; ++seed) {
    Draw draw(seed);
    std::string bytes(40, ' ');
    for (char& byte : bytes) byte = static_cast<char>(draw.between(0, 255));
    const std::string once = printable(bytes);
    CHECK(detail::as_utf8(once) == once);
    CHECK(std::ranges::none_of(once, [](char c) { return (c >= 0 && c < 0x20) || c == 0x7F; }));
    CHECK(printable(once) == once);
  }
}

TEST_CASE("a table's columns line up, whatever is in them") {
  CHECK(detail::aligned({{"é", "x"}, {"a\nb", "ü\x1b"}}) ==
        std::vector<std::string>{"é         x", R"(a\nb  ü\x1b)"});
}

}  // namespace test_of_core_printable
