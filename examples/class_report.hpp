// For photos whose classes are not equally common, where accuracy says too little.
#pragma once

#include <iomanip>
#include <iostream>
#include <numeric>
#include <sstream>
#include <string>
#include <vector>

#include <dlpar/dlpar.hpp>

/// From "balanced", or from a number for each class. Nothing gives none.
inline std::vector<double> class_weights(const std::string& words,
                                         const std::vector<dlpar::Index>& counts) {
  std::vector<double> weights;
  if (words == "balanced") {
    const double mean =
        std::accumulate(counts.begin(), counts.end(), 0.0) / static_cast<double>(counts.size());
    for (const dlpar::Index count : counts)
      weights.push_back(count > 0 ? mean / static_cast<double>(count) : 0);
    return weights;
  }
  std::istringstream list(words);
  for (std::string word; std::getline(list, word, ',');) {
    std::istringstream number(word);
    if (!(number >> weights.emplace_back()) || !(number >> std::ws).eof())
      throw dlpar::Error("--class-weights is balanced, or numbers such as 1,2.5; not " + words);
  }
  return weights;
}

inline void show_counts(const std::vector<std::string>& names,
                        const std::vector<dlpar::Index>& training,
                        const std::vector<dlpar::Index>& validation) {
  std::cerr << "  training validation  class\n";
  for (std::size_t c = 0; c < names.size(); ++c) {
    std::cerr << std::setw(10) << training[c] << std::setw(11)
              << (c < validation.size() ? validation[c] : 0) << "  " << dlpar::printable(names[c])
              << '\n';
  }
}

/// Returns the recalls.
inline std::vector<double> show_recalls(const std::vector<std::string>& names,
                                        const dlpar::Confusion& confusion) {
  std::vector<double> recalls;
  std::ostringstream table;
  table << " recall  found     of  class\n" << std::fixed << std::setprecision(3);
  for (dlpar::Index c = 0; c < confusion.classes(); ++c) {
    recalls.push_back(confusion.recall(c));
    if (confusion.labels(c) == 0) continue;
    table << std::setw(7) << recalls.back() << std::setw(7) << confusion.hits(c) << std::setw(7)
          << confusion.labels(c) << "  " << dlpar::printable(names[c]) << '\n';
  }
  std::cerr << table.str();
  return recalls;
}
