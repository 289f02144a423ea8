// Whether a file writes 1.5 or 1,5. Most numbers prove one or the other, but 1,234 does not.
#pragma once

#include <algorithm>
#include <optional>
#include <string_view>

#include <dlpar/core/index.hpp>
#include <dlpar/io/formats/csv/numbers.hpp>

namespace dlpar::detail {

struct CsvCell {
  Index line;
  Index column;
  std::string_view content;
};

class DecimalEvidence {
 public:
  void note(const CsvCell& cell) {
    const auto last = std::find_if(cell.content.rbegin(), cell.content.rend(),
                                   [](char c) { return c == '.' || c == ','; });
    if (last == cell.content.rend()) return;
    Mark& last_mark = *last == '.' ? point_ : comma_;
    if (last_mark.proof) return;
    const bool by_point = parse_cell(cell.content, '.').has_value();
    const bool by_comma = parse_cell(cell.content, ',').has_value();
    if (by_point != by_comma) (by_point ? point_ : comma_).proof = cell;
    if (by_point && by_comma && !last_mark.unclear) last_mark.unclear = cell;
  }

  char mark() const { return comma_.proof ? ',' : '.'; }

  /// A cell that `mark` might misread.
  std::optional<CsvCell> doubtful(char separator) const {
    if (comma_.proof) return point_.proof ? comma_.proof : point_.unclear;
    if (comma_.unclear) return comma_.unclear;
    // 1.234 is taken at its word, unless semicolons or euros suggest a country of decimal commas.
    if (point_.proof || !point_.unclear) return std::nullopt;
    const bool in_euros = unit_of(point_.unclear->content) == "\u20AC";
    return separator == ';' || in_euros ? point_.unclear : std::nullopt;
  }

 private:
  struct Mark {
    std::optional<CsvCell> proof;
    std::optional<CsvCell> unclear;
  };

  Mark point_;
  Mark comma_;
};

}  // namespace dlpar::detail
