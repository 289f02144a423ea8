#pragma once

#include <ostream>
#include <string>
#include <vector>

#include <dlpar/core/printable.hpp>

namespace dlpar::io {

/// Names of tensors.
struct LoadReport {
  std::vector<std::string> loaded = {};
  std::vector<std::string> missing = {};      ///< From the file.
  std::vector<std::string> other_shape = {};  ///< These and the missing keep their values.
  std::vector<std::string> unused = {};       ///< The network has none of that name.

  /// "loaded 100 tensors; of another shape: fc.weight, fc.bias"
  friend std::ostream& operator<<(std::ostream& out, const LoadReport& report) {
    const auto list = [&](const char* heading, const std::vector<std::string>& names) {
      for (std::size_t i = 0; i < names.size(); ++i)
        out << (i == 0 ? heading : ", ") << printable(names[i]);
    };
    out << "loaded " << report.loaded.size() << " tensors";
    list("; not in the file: ", report.missing);
    list("; of another shape: ", report.other_shape);
    list("; not in the network: ", report.unused);
    return out;
  }
};

}  // namespace dlpar::io
