// Tables of numbers in text files, read whole. What is unclear is an error that names the option
// which settles it.
#pragma once

#include <concepts>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include <dlpar/data/array_dataset.hpp>
#include <dlpar/io/csv/labels.hpp>

namespace dlpar {
namespace detail {

/// [rows, columns]
template <std::floating_point T>
Tensor<T> read_csv_columns(const std::filesystem::path& path, const CsvTable& table,
                           const std::vector<Index>& columns, std::optional<double> missing) {
  const Shape shape{table.size(), std::ssize(columns)};
  require_memory(path, 2.0 * sizeof(T) * static_cast<double>(shape.elements()), "");
  Tensor<T> values(shape);
  T* next = values.data();
  constexpr auto limit = static_cast<double>(std::numeric_limits<T>::max());
  table.for_each_row([&](const CsvRow& row) {
    for (const Index column : columns) {
      *next++ = static_cast<T>(table.number(row, column, limit, missing));
    }
  });
  return values;
}

}  // namespace detail

namespace io {

/// Samples are [features].
template <std::floating_point T, class Target>
class CsvDataset : public ArrayDataset<T, Target> {
 public:
  CsvDataset(Tensor<T> features, Tensor<Target> targets, std::vector<std::string> feature_names,
             std::vector<std::string> target_names, std::vector<std::string> class_names)
      : ArrayDataset<T, Target>(std::move(features), std::move(targets)),
        feature_names_(std::move(feature_names)),
        target_names_(std::move(target_names)),
        class_names_(std::move(class_names)) {}

  /// These two are empty if the file has no header.
  const std::vector<std::string>& feature_names() const { return feature_names_; }
  const std::vector<std::string>& target_names() const { return target_names_; }
  const std::vector<std::string>& class_names() const
    requires std::integral<Target>
  {
    return class_names_;
  }

 private:
  std::vector<std::string> feature_names_;
  std::vector<std::string> target_names_;
  std::vector<std::string> class_names_;
};

/// The target is one column of labels, which are names or whole numbers.
template <std::floating_point T = float>
CsvDataset<T, Index> read_csv_classification(const std::filesystem::path& path,
                                             const CsvOptions& options = {}) {
  if (options.targets.size() > 1) throw Error("read_csv_classification takes one target column");
  const detail::CsvTable table(path, options, true);
  Tensor<T> features = detail::read_csv_columns<T>(path, table, table.features(), options.missing);
  const detail::CsvLabels classes(table, options.class_names);
  Tensor<Index> labels({table.size()});
  Index* next = labels.data();
  table.for_each_row([&](const detail::CsvRow& row) { *next++ = classes.number(row); });
  return CsvDataset<T, Index>(std::move(features), std::move(labels),
                              table.names_of(table.features()), table.names_of(table.targets()),
                              classes.names());
}

/// A target is [target columns], in the order that the options give.
template <std::floating_point T = float>
CsvDataset<T, T> read_csv_regression(const std::filesystem::path& path,
                                     const CsvOptions& options = {}) {
  if (!options.class_names.empty()) throw Error("read_csv_regression takes no class names");
  const detail::CsvTable table(path, options, true);
  Tensor<T> features = detail::read_csv_columns<T>(path, table, table.features(), options.missing);
  Tensor<T> targets = detail::read_csv_columns<T>(path, table, table.targets(), std::nullopt);
  return CsvDataset<T, T>(std::move(features), std::move(targets), table.names_of(table.features()),
                          table.names_of(table.targets()), std::vector<std::string>());
}

/// [rows, features], to predict from. The file needs no target; any that is named is left out.
/// With the training set's `feature_names`, its columns may be in any order.
template <std::floating_point T = float>
Tensor<T> read_csv_features(const std::filesystem::path& path, const CsvOptions& options = {}) {
  const detail::CsvTable table(path, options, false);
  return detail::read_csv_columns<T>(path, table, table.features(), options.missing);
}

}  // namespace io
}  // namespace dlpar
