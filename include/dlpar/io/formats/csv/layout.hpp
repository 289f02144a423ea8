// Finds the table in a CSV file from its first rows: the separator, the title above it, the header
// and the columns in use. A row that might be data is never passed over; if it is not data, it
// fails later, with its line.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include <dlpar/data/table/spelling.hpp>
#include <dlpar/io/formats/csv/options.hpp>
#include <dlpar/io/formats/csv/sample.hpp>

namespace dlpar::detail {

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
    require_cell_limit(path, sample.rows.back());
    survey_columns(sample);
    const CsvRow& first = options.skip_lines ? sample.rows[0] : first_row(sample, options);
    const bool is_told = options.header || names_a_column(options);
    if (options.header.value_or(is_told || looks_like_header(sample, first))) {
      read_header(path, sample, first);
      header_is_doubtful_ = !is_told && numeric_.empty() &&
                            (sample.recurring_cells(first) > 0 || !sample.has_repetitive_column());
    } else if (!is_told && counts_from_zero(sample, first)) {
      reject_file(path, "line ", first.line, " counts from 0, like the header that pandas gives ",
                  "unnamed columns; set CsvOptions::header to true or false");
    } else if (&first != sample.rows.data()) {
      body_.skip_to(first.line);
    }
    has_empty_end_ = columns_.end < sample.width;
  }

  /// The rows after the header.
  const CsvRows& body() const { return body_; }
  /// Those with any content, in order. Spreadsheets add empty ones on either side.
  Range columns() const { return columns_; }
  bool has_header() const { return !names_.empty(); }
  /// Among words alone, a header may look like any other row.
  bool header_is_doubtful() const { return header_is_doubtful_; }
  /// Whether empty columns follow the last of `columns`.
  bool has_empty_end() const { return has_empty_end_; }
  std::string name(Index column) const { return column < std::ssize(names_) ? names_[column] : ""; }

 private:
  void include(Index column) {
    columns_ = {std::min(columns_.begin, column), std::max(columns_.end, column + 1)};
  }

  void survey_columns(const CsvSample& sample) {
    columns_ = {sample.width, 0};
    std::vector<Index> numbers(sample.width);
    std::vector<Index> words(sample.width);
    const auto has_number = [](const CsvRow& row) {
      return CsvSample::numeric_characters(row) > 0;
    };
    const bool is_all_words = std::none_of(sample.rows.begin(), sample.rows.end(), has_number);
    for (const CsvRow& row : sample.rows) {
      if (row.size() != sample.width) continue;
      if (!has_number(row) && (row.filled() == 1 || row.looks_like_comment())) continue;
      const bool is_data = is_all_words || has_number(row);
      for (Index column = 0; column < sample.width; ++column) {
        if (row[column].empty()) continue;
        if (is_data) include(column);
        if (!means_missing(row[column])) ++(parse_cell(row[column]) ? numbers : words)[column];
      }
    }
    if (columns_.empty()) columns_ = {0, sample.width};
    for (Index column = 0; column < sample.width; ++column) {
      // One of the words may be the column's name.
      if (numbers[column] > 0 && numbers[column] >= words[column] - 1) numeric_.push_back(column);
    }
  }

  /// The first column may be an index, which pandas and R leave unnamed.
  bool spans_the_table(const CsvRow& row) const {
    for (Index column = columns_.begin + 1; column < columns_.end; ++column) {
      if (row[column].empty()) return false;
    }
    return true;
  }

  bool looks_like_header(const CsvSample& sample, const CsvRow& row) const {
    if (numeric_.empty()) return 2 * sample.recurring_cells(row) <= row.filled();
    bool has_word = false;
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
          (row.size() != sample.width || (next != nullptr && looks_like_header(sample, *next)))) {
        continue;
      }
      if (spans_the_table(row)) {
        const bool is_header = looks_like_header(sample, row) && options.header != false;
        return is_header || doubtful == nullptr ? row : *doubtful;
      }
      if (doubtful == nullptr && may_belong(sample, row)) doubtful = &row;
    }
    return doubtful != nullptr ? *doubtful : sample.rows[0];
  }

  /// Of a row that has empty cells, or too few.
  bool may_belong(const CsvSample& sample, const CsvRow& row) const {
    const std::string_view first = row[columns_.begin];
    if (CsvSample::numeric_characters(row) > 0 || means_missing(first)) return true;
    if (row.size() == sample.width) {
      return row.filled() > 1 || numeric_.empty() || numeric_[0] != columns_.begin;
    }
    const bool is_from_r =
        row.size() == sample.width - 1 && row.raw.starts_with('"') && sample.has_row_names(row);
    return is_from_r || row.filled() > std::max<Index>(columns_.size() / 2, 1);
  }

  static bool names_a_column(const io::CsvOptions& options) {
    for (const auto* columns : {&options.targets, &options.ignore, &options.categories}) {
      const auto is_name = [](const io::CsvColumn& column) { return !column.number; };
      if (std::any_of(columns->begin(), columns->end(), is_name)) return true;
    }
    return !options.feature_names.empty();
  }

  /// A first cell that is empty and a last one that is a word do not count.
  bool counts_from_zero(const CsvSample& sample, const CsvRow& row) const {
    const Index first = columns_.begin + (row[columns_.begin].empty() ? 1 : 0);
    const Index end = columns_.end - (parse_cell(row[columns_.end - 1]) ? 0 : 1);
    for (Index column = first; column < end; ++column) {
      if (row[column] != std::to_string(column - first)) return false;
    }
    if (end < columns_.end) return end - first >= 3;
    // A lone 0 stands out only above numbers that all have a point, as pandas writes reals.
    const auto is_real = [&](const CsvRow& other) {
      return &other == &row || other[first].find('.') != std::string_view::npos;
    };
    return end - first >= 2 ||
           (sample.rows.size() > 1 && std::all_of(sample.rows.begin(), sample.rows.end(), is_real));
  }

  void read_header(const std::filesystem::path& path, const CsvSample& sample, const CsvRow& row) {
    body_.skip_to(row.line);
    CsvRow passed;
    body_.read(passed);
    // R's write.table gives the column of row names no cell in the header.
    if (row.size() == columns_.end - 1 && sample.has_row_names(row)) names_.emplace_back();
    for (Index column = 0; column < row.size(); ++column) {
      const Index place = std::ssize(names_);
      names_.push_back(row.text_of(column));
      if (!row[column].empty()) include(place);
    }
    if (row.looks_like_comment() && names_[0].starts_with("# ")) names_[0].erase(0, 2);
    if (std::ssize(names_) < columns_.end) {
      reject_file(path, "line ", row.line, ": the header has ", row.size(),
                  " cells, but the rows have ", columns_.end);
    }
  }

  CsvRows body_;
  Range columns_;
  std::vector<Index> numeric_;
  std::vector<std::string> names_;
  bool header_is_doubtful_ = false;
  bool has_empty_end_ = false;
};

}  // namespace dlpar::detail
