// A `TableCoding` as text, a line to a column. Models keep it, and docs/tables.md has the format.
#pragma once

#include <algorithm>
#include <charconv>
#include <string>
#include <string_view>

#include <dlpar/core/error.hpp>
#include <dlpar/core/finite.hpp>
#include <dlpar/core/number_text.hpp>
#include <dlpar/data/table/coding.hpp>
#include <dlpar/data/table/spelling.hpp>

namespace dlpar::detail {

/// In quotes, with %XX for what would end it or is not UTF-8.
inline std::string percent_encoded(std::string_view word) {
  std::string field = "\"";
  while (!word.empty()) {
    const auto byte = static_cast<unsigned char>(word[0]);
    const std::size_t length = utf8_length(word);
    if (length == 0 || byte <= ' ' || byte == '"' || byte == '%' || byte == 0x7F) {
      field += {'%', "0123456789ABCDEF"[byte >> 4], "0123456789ABCDEF"[byte & 15]};
    } else {
      field += word.substr(0, length);
    }
    word.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return field + '"';
}

inline std::string coding_text(const TableCoding& coding) {
  std::string lines = coding.has_header ? "table 1 named\n" : "table 1 unnamed\n";
  const auto begin = [&](const char* kind, const ColumnCoding& column) {
    lines += kind + (' ' + percent_encoded(column.name));
  };
  const auto add = [&](double value) { lines += ' ' + exact_text(value); };
  for (const ColumnCoding& column : coding.features) {
    if (column.kind == ColumnKind::numbers) {
      begin("numbers", column);
      for (const double value : {column.mean, column.scale, column.low, column.high}) add(value);
      if (column.fill) add(*column.fill);
    } else {
      begin(column.kind == ColumnKind::unused ? "unused" : "categories", column);
      for (Index i = 0; i < column.width(); ++i) {
        lines += ' ' + percent_encoded(column.categories[i]);
        add(column.shares[i]);
      }
    }
    lines += '\n';
  }
  for (const ColumnCoding& column : coding.targets) {
    begin(coding.has_real_targets() ? "target" : "labels", column);
    if (coding.has_real_targets()) {
      for (const double value : {column.mean, column.scale}) add(value);
    }
    lines += '\n';
  }
  return lines;
}

/// Borrows the text.
class CodingParser {
 public:
  static TableCoding parse(std::string_view lines) { return CodingParser(lines).read(); }

 private:
  explicit CodingParser(std::string_view lines) : rest_(lines) {}

  TableCoding read() {
    TableCoding coding;
    next_line();
    require(field() == "table", "is not the start of a table's transform");
    require(field() == "1", "names a format that this version of dlpar does not know");
    const std::string_view names = field();
    require(names == "named" || names == "unnamed", "must end in named or unnamed");
    coding.has_header = names == "named";
    while (next_line()) read_column(coding);
    require(coding.width() > 0, "ends a transform that gives no inputs");
    return coding;
  }

  void read_column(TableCoding& coding) {
    const std::string_view kind = field();
    ColumnCoding column{.name = word()};
    if (kind == "numbers" || kind == "target") {
      column.mean = number();
      column.scale = number();
      require(column.scale > 0, "has a scale that is not positive");
    } else {
      require(kind == "categories" || kind == "labels" || kind == "unused", "is of no known kind");
      column.kind = kind == "unused" ? ColumnKind::unused : ColumnKind::categories;
    }
    if (kind == "numbers") {
      column.low = number();
      column.high = number();
      require(column.low <= column.high, "has its bounds in the wrong order");
      if (!line_.empty()) column.fill = number();
    }
    while (kind == "categories" && (!line_.empty() || column.categories.empty())) {
      std::string category = word();
      require(column.categories.empty() || column.categories.back() < category,
              "has categories that are not sorted");
      column.categories.push_back(std::move(category));
      column.shares.push_back(number());
      require(column.shares.back() >= 0 && column.shares.back() <= 1, "has a share beyond 0 to 1");
    }
    const bool is_target = kind == "target" || kind == "labels";
    require(coding.targets.empty() || (kind == "target" && coding.has_real_targets()),
            "cannot follow the targets");
    (is_target ? coding.targets : coding.features).push_back(std::move(column));
  }

  bool next_line() {
    require(line_.empty(), "has too many fields");
    if (rest_.empty()) return false;
    ++line_number_;
    require(rest_.find('\n') != std::string_view::npos, "is cut short");
    line_ = cut(rest_, '\n');
    return true;
  }

  static std::string_view cut(std::string_view& whole, char separator) {
    const std::string_view first = whole.substr(0, whole.find(separator));
    whole.remove_prefix(std::min(first.size() + 1, whole.size()));
    return first;
  }

  std::string_view field() { return cut(line_, ' '); }

  double number() {
    const auto value = parse_number<double>(field());
    require(value && is_finite(*value), "lacks a finite number");
    return *value;
  }

  std::string word() {
    const std::string_view encoded = field();
    std::string plain;
    for (std::size_t at = 1; at + 1 < encoded.size(); ++at) {
      auto byte = static_cast<unsigned char>(encoded[at]);
      if (byte == '%' && at + 3 < encoded.size()) {
        std::from_chars(&encoded[at + 1], &encoded[at + 3], byte, 16);
        at += 2;
      }
      plain += static_cast<char>(byte);
    }
    require(percent_encoded(plain) == encoded, "lacks a well-formed name in quotes");
    return plain;
  }

  void require(bool holds, const char* fault) const {
    if (!holds) throw Error(text("TableTransform: line ", line_number_, ' ', fault));
  }

  std::string_view rest_;
  std::string_view line_;
  Index line_number_ = 0;
};

}  // namespace dlpar::detail
