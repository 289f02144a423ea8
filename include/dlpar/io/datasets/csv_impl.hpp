#pragma once

#include <dlpar/io/datasets/csv.hpp>
#include <dlpar/io/formats/csv/reader.hpp>

namespace dlpar::detail {

DLPAR_INLINE Table read_csv(const std::filesystem::path& path, const io::CsvOptions& options,
                            bool needs_targets) {
  return CsvReader(path, options, needs_targets).table();
}

DLPAR_INLINE void require_memory_for_inputs(const TableInputs& data, Index bytes) {
  const auto row_bytes = static_cast<double>(bytes * data.input_shape()[0]);
  require_memory(data.table().contents().path, 2 * row_bytes * static_cast<double>(data.size()),
                 "; io::read_table and a TableTransform encode rows as they are needed");
}

}  // namespace dlpar::detail
