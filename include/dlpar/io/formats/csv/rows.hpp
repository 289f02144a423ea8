// Cuts text into rows of cells, as RFC 4180 does: a cell in double quotes may hold separators, line
// ends and doubled quotes. Spaces round a cell do not count.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include <dlpar/io/formats/text_file.hpp>

namespace dlpar::detail {

struct CsvRow {
  static constexpr Index max_cells = Index{1} << 20;

  Index line = 0;
  std::string_view raw;
  /// Without their outer quotes.
  std::vector<std::string_view> cells;
  /// The last cell is so, and nothing follows.
  bool has_open_quote = false;

  Index size() const { return std::ssize(cells); }
  std::string_view operator[](Index column) const { return column < size() ? cells[column] : ""; }
  Index filled() const { return size() - std::count(cells.begin(), cells.end(), ""); }
  bool is_too_long() const { return size() > max_cells; }
  bool is_empty() const { return filled() == 0 && !has_open_quote && !is_too_long(); }
  bool looks_like_comment() const { return raw == "#" || raw.starts_with("# "); }

  /// With doubled quotes made single.
  std::string text_of(Index column) const {
    std::string plain;
    const std::string_view cell = (*this)[column];
    for (std::size_t at = 0; at < cell.size(); at += cell.substr(at, 2) == "\"\"" ? 2 : 1) {
      plain += cell[at];
    }
    return plain;
  }
};

inline void require_cell_limit(const std::filesystem::path& path, const CsvRow& row) {
  if (!row.is_too_long()) return;
  reject_file(path, "line ", row.line, " has over ", CsvRow::max_cells, " cells, the limit");
}

/// Borrows the text. A copy goes on from the same place.
class CsvRows {
 public:
  explicit CsvRows(std::string_view content) : rest_(content) {}

  char separator() const { return separator_; }
  CsvRows separated_by(char separator) const {
    CsvRows rows = *this;
    rows.separator_ = separator;
    return rows;
  }

  std::string_view next_line() const { return rest_.substr(0, rest_.find('\n')); }

  /// Up to the line of that number, whatever they hold.
  void skip_to(Index line) {
    for (; line_ < line && !rest_.empty(); ++line_) advance(next_line().size() + 1);
  }

  /// The next row, whatever it holds. One with too many cells is cut after `max_cells` + 1.
  bool read_any(CsvRow& row) {
    if (rest_.empty()) return false;
    const std::string_view start = rest_;
    row.line = line_;
    row.cells.clear();
    row.has_open_quote = false;
    while (read_cell(row) && !row.is_too_long()) {
    }
    row.raw = trimmed(start.substr(0, start.size() - rest_.size()));
    return true;
  }

  /// The next row that is not empty.
  bool read(CsvRow& row) {
    while (read_any(row)) {
      if (!row.is_empty()) return true;
    }
    return false;
  }

 private:
  bool separates(char c) const { return c == separator_ || (separator_ == ' ' && c == '\t'); }
  void advance(std::size_t count) { rest_.remove_prefix(std::min(count, rest_.size())); }

  void skip_spaces() {
    while (rest_.starts_with(' ') || (rest_.starts_with('\t') && separator_ != '\t')) advance(1);
  }

  /// After the quote that closes the one at the start.
  std::size_t end_of_quotes() const {
    std::size_t at = rest_.find('"', 1);
    while (at != std::string_view::npos && rest_.substr(at, 2) == "\"\"") {
      at = rest_.find('"', at + 2);
    }
    return at == std::string_view::npos ? at : at + 1;
  }

  /// Whether the row goes on.
  bool read_cell(CsvRow& row) {
    skip_spaces();
    const std::size_t quoted = rest_.starts_with('"') ? end_of_quotes() : 0;
    row.has_open_quote = quoted == std::string_view::npos;
    std::size_t end = std::min(quoted, rest_.size());
    line_ += std::count(rest_.begin(), rest_.begin() + end, '\n');
    while (end < rest_.size() && rest_[end] != '\n' && !separates(rest_[end])) ++end;
    const std::string_view cell = trimmed(rest_.substr(0, end));
    // With text after them the quotes stay, so that "1"2 cannot pass for a number.
    row.cells.push_back(quoted > 0 && cell.size() == quoted ? trimmed(cell.substr(1, quoted - 2))
                                                            : cell);
    advance(end);
    if (separator_ == ' ') skip_spaces();
    if (rest_.empty() || rest_.starts_with('\n')) {
      advance(1);
      ++line_;
      return false;
    }
    if (separator_ != ' ') advance(1);
    return true;
  }

  std::string_view rest_;
  char separator_ = ',';
  Index line_ = 1;
};

}  // namespace dlpar::detail
