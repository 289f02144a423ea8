// Pages that need no other file and run no script. All text that goes in is escaped here.
#pragma once

#include <array>
#include <charconv>
#include <cmath>
#include <string>
#include <string_view>
#include <vector>

#include <dlpar/core/error.hpp>
#include <dlpar/core/text_table.hpp>

namespace dlpar::detail {

inline std::string html_text(std::string_view words) {
  std::string escaped;
  for (const char c : as_utf8(words)) {
    const bool is_markup = std::string_view("&<>\"'").find(c) != std::string_view::npos;
    const bool is_control = static_cast<unsigned char>(c) < 0x20;
    escaped += is_markup ? text("&#", int{c}, ';') : std::string(1, is_control ? ' ' : c);
  }
  return escaped;
}

/// Three significant digits, or all before the point.
inline std::string rounded(double value) {
  if (value == 0) return "0";
  if (!(std::abs(value) >= 1e-6 && std::abs(value) < 1e15)) return text(value);
  const int decimals = std::max(2 - static_cast<int>(std::floor(std::log10(std::abs(value)))), 0);
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value,
                                       std::chars_format::fixed, decimals)
                             .ptr};
}

class HtmlPage {
 public:
  explicit HtmlPage(std::string_view title) : title_(html_text(title)) {}

  void heading(std::string_view words) { element("h2", words); }
  void paragraph(std::string_view words) { element("p", words); }
  void warning(std::string_view words) { element("aside", words); }
  /// Markup from chart/.
  void figure(const std::string& svg) { body_ += svg + '\n'; }

  void table(const TextTable& rows) {
    body_ += "<div><table>\n";
    for (const std::vector<std::string>& row : rows) {
      body_ += "<tr>";
      for (const std::string& cell : row) element(&row == rows.data() ? "th" : "td", cell);
      body_ += "</tr>\n";
    }
    body_ += "</table></div>\n";
  }

  std::string html() const {
    return text(R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2733; max-width: 66em; margin: 2em auto; padding: 0 1em; overflow-wrap: break-word }
h2 { margin-top: 1.8em }
aside { background: #fdf3dc; border-left: 4px solid #d9960a; padding: .5em 1em }
div { overflow-x: auto }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { text-align: right; padding: .2em .4em; border-bottom: 1px solid #dde3e9 }
th:first-child, td:first-child { text-align: left; min-width: 14em }
svg { width: 100%; font-size: 12px }
</style>
<title>)",
                title_, "</title></head><body>\n<h1>", title_, "</h1>\n", body_,
                "</body></html>\n");
  }

 private:
  void element(const char* tag, std::string_view words) {
    body_ += text('<', tag, '>', html_text(words), "</", tag, '>');
  }

  std::string title_;
  std::string body_;
};

}  // namespace dlpar::detail
