// Finds the table in a CSV file from its first rows: the separator, the title above it, the header
// and the columns in use. A row that might be data is never passed over; if it is not data, it
// fails later, with its line.
#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include <dlpar/data/table/spelling.hpp>
#include <dlpar/io/csv/numbers.hpp>
#include <dlpar/io/csv/options.hpp>
#include <dlpar/io/csv/rows.hpp>

namespace dlpar::detail {

/// The first rows, under one separator.
struct CsvSample {
  std::vector<CsvRow> rows;
  /// The number of cells that is most common, among the rows with a number if there are any.
  Index width = 0;

  explicit CsvSample(CsvRows source) {
    constexpr std::size_t max_rows = 256;
    std::map<Index, Index> votes;
    Index cells = 0;
    for (CsvRow row; rows.size() < max_rows && cells < CsvRow::max_cells && source.read(row);) {
      cells += row.size();
      votes[row.size()] += numeric_characters(row) > 0 && !row.looks_like_comment() ? max_rows : 1;
      rows.push_back(row);
    }
    for (const auto& [size, count] : votes) {
      if (width == 0 || count >= votes.at(width)) width = size;
    }
  }

  static Index numeric_characters(const CsvRow& row) {
    Index count = 0;
    for (const std::string_view cell : row.cells) count += parse_cell(cell) ? std::ssize(cell) : 0;
    return count;
  }

  /// The right separator leaves the most text in numbers: "1,5;2,5" is two numbers, not 1 and 5.
  Index score() const {
    Index sum = 0;
    Index agreeing = 0;
    for (const CsvRow& row : rows) {
      if (row.size() == width) sum += numeric_characters(row);
      if (row.size() > 1) ++agreeing;
    }
    return width > 1 && 4 * agreeing >= std::ssize(rows) ? sum : 0;
  }
};

inline char guess_separator(const CsvRows& rows) {
  char best = ',';
  Index best_score = 0;
  for (const char separator : {'\t', ';', ',', '|', ' '}) {
    // Spaces are also inside the cells of other tables.
    if (separator == ' ' && best_score > 0) break;
    const Index score = CsvSample(rows.separated_by(separator)).score();
    if (score > best_score) {
      best = separator;
      best_score = score;
    }
  }
  return best;
}

class CsvLayout {
 public:
  CsvLayout(const std::filesystem::path& path, std::string_view content,
            const io::CsvOptions& options)
      : body_(content) {
    body_.skip_to(std::min<Index>(options.skip_lines.value_or(0), std::ssize(content)) + 1);
    std::optional<char> separator = options.separator;
    // Excel's way to name the separator.
    if (const auto line = body_.next_line(); line.size() == 5 && line.starts_with("sep=")) {
      separator = separator.value_or(line[4]);
      body_.skip_to(options.skip_lines.value_or(0) + 2);
    }
    body_ = body_.separated_by(separator ? *separator : guess_separator(body_));

    const CsvSample sample(body_);
    if (sample.rows.empty()) reject_file(path, "has no rows");
    survey_columns(sample);
    const CsvRow& first = options.skip_lines ? sample.rows[0] : first_row(sample, options);
    body_.skip_to(first.line);
    if (options.header.value_or(looks_like_header(first) || names_a_column(options))) {
      read_header(path);
    } else if (!options.header && counts_from_zero(first)) {
      reject_file(path, "line ", first.line, " counts 0, 1, 2 and so on, like the header that ",
                  "pandas gives unnamed columns; set CsvOptions::header to true or false");
    }
  }

  /// The rows after the header.
  const CsvRows& body() const { return body_; }
  /// Those with any content, in order. Spreadsheets add empty ones on either side.
  Range columns() const { return columns_; }
  bool has_header() const { return !names_.empty(); }
  std::string name(Index column) const { return column < std::ssize(names_) ? names_[column] : ""; }

 private:
  void survey_columns(const CsvSample& sample) {
    columns_ = {sample.width, 0};
    std::vector<Index> balance(sample.width);
    for (const CsvRow& row : sample.rows) {
      if (row.size() != sample.width || CsvSample::numeric_characters(row) == 0) continue;
      for (Index column = 0; column < sample.width; ++column) {
        if (row[column].empty()) continue;
        columns_ = {std::min(columns_.begin, column), std::max(columns_.end, column + 1)};
        balance[column] += parse_cell(row[column]) ? 1 : -1;
      }
    }
    if (columns_.empty()) columns_ = {0, sample.width};
    for (Index column = 0; column < sample.width; ++column) {
      if (balance[column] > 0) numeric_.push_back(column);
    }
  }

  /// The first column may be an index, which pandas and R leave unnamed.
  bool spans_the_table(const CsvRow& row) const {
    for (Index column = columns_.begin + 1; column < columns_.end; ++column) {
      if (row[column].empty()) return false;
    }
    return true;
  }

  bool looks_like_header(const CsvRow& row) const {
    bool has_word = numeric_.empty();
    for (const Index column : numeric_) {
      if (parse_cell(row[column])) return false;
      has_word = has_word || !means_missing(row[column]);
    }
    return has_word;
  }

  /// Rows above it are a title. They may hold numbers only if a header follows.
  const CsvRow& first_row(const CsvSample& sample, const io::CsvOptions& options) const {
    const CsvRow* doubtful = nullptr;
    for (const CsvRow& row : sample.rows) {
      // numpy.savetxt writes its header as a comment, but so do people their remarks.
      const CsvRow* const next = &row == &sample.rows.back() ? nullptr : &row + 1;
      if (row.looks_like_comment() &&
          (row.size() != sample.width || (next != nullptr && looks_like_header(*next)))) {
        continue;
      }
      if (spans_the_table(row)) {
        const bool is_header = looks_like_header(row) && options.header != false;
        return is_header || doubtful == nullptr ? row : *doubtful;
      }
      const bool may_belong = CsvSample::numeric_characters(row) > 0 ||
                              row[columns_.begin].empty() ||
                              row.filled() > std::max<Index>(columns_.size() / 2, 1);
      if (doubtful == nullptr && may_belong) doubtful = &row;
    }
    return doubtful != nullptr ? *doubtful : sample.rows[0];
  }

  static bool names_a_column(const io::CsvOptions& options) {
    const auto is_name = [](const io::CsvColumn& column) { return !column.number; };
    return std::any_of(options.targets.begin(), options.targets.end(), is_name) ||
           std::any_of(options.ignore.begin(), options.ignore.end(), is_name);
  }

  /// A first cell that is empty and a last one that is a word do not count.
  bool counts_from_zero(const CsvRow& row) const {
    const Index first = columns_.begin + (row[columns_.begin].empty() ? 1 : 0);
    const Index end = columns_.end - (parse_cell(row[columns_.end - 1]) ? 0 : 1);
    for (Index column = first; column < end; ++column) {
      if (row[column] != std::to_string(column - first)) return false;
    }
    return end - first >= 3;
  }

  void read_header(const std::filesystem::path& path) {
    CsvRow row;
    if (!body_.read(row)) reject_file(path, "has no rows");
    for (Index column = 0; column < row.size(); ++column) {
      names_.push_back(row.text_of(column));
      if (row[column].empty()) continue;
      columns_ = {std::min(columns_.begin, column), std::max(columns_.end, column + 1)};
    }
    if (row.looks_like_comment() && names_[0].starts_with("# ")) names_[0].erase(0, 2);
    if (row.size() < columns_.end) {
      reject_file(path, "line ", row.line, ": the header has ", row.size(),
                  " cells, but the rows have ", columns_.end);
    }
  }

  CsvRows body_;
  Range columns_;
  std::vector<Index> numeric_;
  std::vector<std::string> names_;
};

}  // namespace dlpar::detail
