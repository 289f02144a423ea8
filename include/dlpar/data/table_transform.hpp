// What turns a table's rows into a network's inputs and targets, and the datasets that it makes.
#pragma once

#include <concepts>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <dlpar/core/compiled.hpp>
#include <dlpar/data/table.hpp>
#include <dlpar/data/table/coding.hpp>

namespace dlpar {
namespace detail {
class TableEncoder;
}  // namespace detail

class TableInputs;
class TableRegression;
class TableClassification;

/// Words become categories, gaps are filled and numbers are standardised, all as learnt from the
/// training rows. It finds its columns in other tables by name. Copies are cheap.
class TableTransform {
 public:
  /// The targets are standardised too.
  static TableTransform for_regression(const Table& train);

  static TableTransform for_classification(const Table& train);

  /// Datasets of those rows. `inputs` needs no target column.
  TableRegression regression(const Table& rows) const;
  TableClassification classification(const Table& rows) const;
  TableInputs inputs(const Table& rows) const;

  Shape input_shape() const { return {coding_->width()}; }

  /// The columns that it needs. Both are empty if it was learnt without a header.
  const std::vector<std::string>& feature_names() const { return names_->features; }
  const std::vector<std::string>& target_names() const { return names_->targets; }

  /// What 1 in the network's output stands for, in the own units of that target.
  double target_scale(Index target = 0) const {
    detail::require_count("target_scale: the target", target, 0, std::ssize(coding_->targets) - 1);
    return coding_->targets[target].scale;
  }

  /// Turns rows of a network's outputs into the targets' own units.
  template <std::floating_point T>
  void restore_targets(std::span<T> outputs) const {
    const std::vector<detail::ColumnCoding>& targets = coding_->targets;
    if (!scales_targets()) return;
    if (outputs.size() % targets.size() != 0) {
      throw ShapeError(
          detail::text(outputs.size(), " outputs are not rows of ", targets.size(), " targets"));
    }
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const detail::ColumnCoding& target = targets[i % targets.size()];
      outputs[i] = static_cast<T>(target.mean + target.scale * static_cast<double>(outputs[i]));
    }
  }

  /// Without loss.
  std::string to_string() const;
  static TableTransform parse(std::string_view text);

  bool operator==(const TableTransform& other) const;

  // For the library.

  /// It leaves numbers as they are.
  static TableTransform unscaled(const Table& table, detail::TableTask task);
  explicit TableTransform(detail::TableCoding coding);

  const std::shared_ptr<const detail::TableCoding>& coding() const { return coding_; }

 private:
  struct Names {
    std::vector<std::string> features;
    std::vector<std::string> targets;
  };

  std::vector<std::string> names_of(const std::vector<detail::ColumnCoding>& columns) const;

  bool scales_targets() const {
    for (const detail::ColumnCoding& target : coding_->targets) {
      if (target.mean != 0 || target.scale != 1) return true;
    }
    return false;
  }

  std::shared_ptr<const detail::TableCoding> coding_;
  std::shared_ptr<const Names> names_;
};

/// A dataset to predict from. Rows are encoded as they are read, for `float` and `double` alike.
class TableInputs {
 public:
  TableInputs(const Table& rows, const TableTransform& transform)
      : TableInputs(rows, transform, false) {}

  const Table& table() const;
  const TableTransform& table_transform() const { return transform_; }
  TableInputs with_transform(const TableTransform& other) const;

  Index size() const { return table().size(); }
  Shape input_shape() const;

  template <std::floating_point Scalar>
  void read_input(Index sample, std::span<Scalar> input) const;

 protected:
  TableInputs(const Table& rows, const TableTransform& transform, bool with_targets);

  const detail::TableEncoder& encoder() const { return *encoder_; }

 private:
  TableTransform transform_;
  std::shared_ptr<const detail::TableEncoder> encoder_;
};

/// A target is [target columns], in the transform's order and scale.
class TableRegression : public TableInputs {
 public:
  TableRegression(const Table& rows, const TableTransform& transform)
      : TableInputs(rows, transform, true) {}

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): it keeps the targets.
  TableRegression with_transform(const TableTransform& other) const;

  Shape target_shape() const;

  template <std::floating_point Target>
  void read_target(Index sample, std::span<Target> target) const;
};

/// The classes are those of the whole table, so that its parts agree.
class TableClassification : public TableInputs {
 public:
  TableClassification(const Table& rows, const TableTransform& transform);

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): it keeps the targets.
  TableClassification with_transform(const TableTransform& other) const;

  const std::vector<std::string>& class_names() const { return classes_->names; }
  Shape target_shape() const { return {}; }

  template <class Target>
    requires std::is_arithmetic_v<Target>
  void read_target(Index sample, std::span<Target> target) const {
    detail::require_room(std::ssize(target), target_shape());
    target[0] = static_cast<Target>(classes_->labels[table().at(sample)]);
  }

 private:
  std::shared_ptr<const detail::TableClasses> classes_;
};

}  // namespace dlpar

#ifndef DLPAR_COMPILED
#include <dlpar/data/table_transform_impl.hpp>
#endif
