// Tables in text files, read whole. What is unclear is an error that names the option which
// settles it.
#pragma once

#include <concepts>
#include <filesystem>
#include <memory>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include <dlpar/core/compiled.hpp>
#include <dlpar/data/array_dataset.hpp>
#include <dlpar/data/table_transform.hpp>
#include <dlpar/io/formats/csv/options.hpp>

namespace dlpar {
namespace detail {

/// Unless the options name one, a table that `needs_targets` has its last column as the target.
DLPAR_INLINE Table read_csv(const std::filesystem::path& path, const io::CsvOptions& options,
                            bool needs_targets);

/// Throws unless all rows fit in memory, as inputs of so many `bytes` each.
DLPAR_INLINE void require_memory_for_inputs(const TableInputs& data, Index bytes);

/// [rows, inputs]
template <std::floating_point T>
Tensor<T> all_inputs(const TableInputs& data) {
  const Index width = data.input_shape()[0];
  require_memory_for_inputs(data, sizeof(T));
  Tensor<T> inputs({data.size(), width});
  for (Index row = 0; row < data.size(); ++row) {
    data.read_input(row, std::span(inputs.data() + row * width, width));
  }
  return inputs;
}

template <class Target, WrapsTargetsOf<Target> D>
Tensor<Target> all_targets(const D& data) {
  const Index width = data.target_shape().elements();
  Tensor<Target> targets(std::integral<Target> ? Shape{data.size()} : Shape{data.size(), width});
  for (Index row = 0; row < data.size(); ++row) {
    data.read_target(row, std::span(targets.data() + row * width, width));
  }
  return targets;
}

}  // namespace detail

namespace io {

/// Its targets are the columns that the options name, and none by default.
inline Table read_table(const std::filesystem::path& path, const CsvOptions& options = {}) {
  return detail::read_csv(path, options, false);
}

/// A table whose rows are encoded already. Samples are [inputs].
template <std::floating_point T, class Target>
class CsvDataset : public ArrayDataset<T, Target> {
  using Arrays = ArrayDataset<T, Target>;
  using Names = std::shared_ptr<const std::vector<std::string>>;

 public:
  /// These two are empty if the file has no header.
  const std::vector<std::string>& feature_names() const { return transform_.feature_names(); }
  const std::vector<std::string>& target_names() const { return transform_.target_names(); }
  const std::vector<std::string>& class_names() const
    requires std::integral<Target>
  {
    return *class_names_;
  }

  const TableTransform& table_transform() const { return transform_; }

  CsvDataset with_transform(const TableTransform& other) const {
    if (other == transform_) return *this;
    if constexpr (std::integral<Target>) {
      Arrays arrays(detail::all_inputs<T>(other.inputs(table_)), Tensor<Target>(this->targets()));
      return {std::move(arrays), table_, other, class_names_};
    } else {
      return CsvDataset(other.regression(table_));
    }
  }

  CsvDataset slice(Range samples) const {
    Arrays arrays = Arrays::slice(samples);
    std::vector<Index> rows(samples.size());
    std::iota(rows.begin(), rows.end(), samples.begin);
    return {std::move(arrays), table_.select(std::move(rows)), transform_, class_names_};
  }

  // For the library.

  template <std::derived_from<TableInputs> D>
  explicit CsvDataset(const D& data)
      : CsvDataset(Arrays(detail::all_inputs<T>(data), detail::all_targets<Target>(data)),
                   data.table(), data.table_transform(), nullptr) {
    if constexpr (std::integral<Target>) {
      class_names_ = std::make_shared<const std::vector<std::string>>(data.class_names());
    }
  }

 private:
  CsvDataset(Arrays arrays, Table table, TableTransform transform, Names class_names)
      : Arrays(std::move(arrays)),
        table_(std::move(table)),
        transform_(std::move(transform)),
        class_names_(std::move(class_names)) {}

  Table table_;
  TableTransform transform_;
  Names class_names_;
};

/// A tensor of [rows, inputs] that knows its columns, so that `predict` finds them by name.
template <std::floating_point T>
class CsvFeatures : public Tensor<T> {
 public:
  const TableTransform& table_transform() const { return rows_.table_transform(); }

  CsvFeatures with_transform(const TableTransform& other) const {
    CsvFeatures encoded(rows_.with_transform(other));
    const Tensor<T> as_read = detail::all_inputs<T>(rows_);
    if (encoded == as_read) {
      static_cast<Tensor<T>&>(encoded) = *this;
    } else if (*this != as_read) {
      rows_.table().contents().reject(
          "its features were changed after they were read, so they cannot be encoded as in "
          "training; pass a plain Tensor if they are encoded already");
    }
    return encoded;
  }

  // For the library.

  explicit CsvFeatures(const TableInputs& rows)
      : Tensor<T>(detail::all_inputs<T>(rows)), rows_(rows) {}

 private:
  TableInputs rows_;
};

/// The target is one column of labels, which are names or whole numbers.
template <std::floating_point T = float>
CsvDataset<T, Index> read_csv_classification(const std::filesystem::path& path,
                                             const CsvOptions& options = {}) {
  if (options.targets.size() > 1) throw Error("read_csv_classification takes one target column");
  const Table table = detail::read_csv(path, options, true);
  return CsvDataset<T, Index>(
      TableTransform::unscaled(table, detail::TableTask::classification).classification(table));
}

/// A target is [target columns], in the order that the options give.
template <std::floating_point T = float>
CsvDataset<T, T> read_csv_regression(const std::filesystem::path& path,
                                     const CsvOptions& options = {}) {
  if (!options.class_names.empty()) throw Error("read_csv_regression takes no class names");
  const Table table = detail::read_csv(path, options, true);
  return CsvDataset<T, T>(
      TableTransform::unscaled(table, detail::TableTask::regression).regression(table));
}

/// To predict from. The file needs no target; any that is named is left out.
template <std::floating_point T = float>
CsvFeatures<T> read_csv_features(const std::filesystem::path& path,
                                 const CsvOptions& options = {}) {
  const Table table = read_table(path, options);
  return CsvFeatures<T>(TableTransform::unscaled(table, detail::TableTask::inputs).inputs(table));
}

}  // namespace io
}  // namespace dlpar

#ifndef DLPAR_COMPILED
#include <dlpar/io/datasets/csv_impl.hpp>
#endif
