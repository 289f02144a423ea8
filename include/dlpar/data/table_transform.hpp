// What turns a table's rows into a network's inputs and targets, and the datasets that it makes.
#pragma once

#include <concepts>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <dlpar/data/table.hpp>
#include <dlpar/data/table/classes.hpp>
#include <dlpar/data/table/coding_text.hpp>
#include <dlpar/data/table/encoder.hpp>
#include <dlpar/data/table/learning.hpp>

namespace dlpar {

class TableInputs;
class TableRegression;
class TableClassification;

/// Words become categories, gaps are filled and numbers are standardised, all as learnt from the
/// training rows. It finds its columns in other tables by name. Copies are cheap.
class TableTransform {
 public:
  /// The targets are standardised too.
  static TableTransform for_regression(const Table& train) {
    return TableTransform(detail::CodingLearner::learn(train, detail::TableTask::regression, true));
  }

  static TableTransform for_classification(const Table& train) {
    return TableTransform(
        detail::CodingLearner::learn(train, detail::TableTask::classification, true));
  }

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
  std::string to_string() const { return detail::coding_text(*coding_); }
  static TableTransform parse(std::string_view text) {
    return TableTransform(detail::CodingParser::parse(text));
  }

  friend bool operator==(const TableTransform& a, const TableTransform& b) {
    return a.coding_ == b.coding_ || *a.coding_ == *b.coding_;
  }

  // For the library.

  explicit TableTransform(detail::TableCoding coding)
      : coding_(std::make_shared<const detail::TableCoding>(std::move(coding))),
        names_(std::make_shared<const Names>(
            Names{names_of(coding_->features), names_of(coding_->targets)})) {}

  const std::shared_ptr<const detail::TableCoding>& coding() const { return coding_; }

 private:
  struct Names {
    std::vector<std::string> features;
    std::vector<std::string> targets;
  };

  std::vector<std::string> names_of(const std::vector<detail::ColumnCoding>& columns) const {
    std::vector<std::string> names;
    for (const detail::ColumnCoding& column : columns) {
      if (coding_->has_header && column.kind != detail::ColumnKind::unused) {
        names.push_back(column.name);
      }
    }
    return names;
  }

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

  const Table& table() const { return encoder_->table(); }
  const TableTransform& table_transform() const { return transform_; }
  TableInputs with_transform(const TableTransform& other) const {
    return other == transform_ ? *this : TableInputs(table(), other);
  }

  Index size() const { return table().size(); }
  Shape input_shape() const { return encoder_->input_shape(); }

  template <std::floating_point Scalar>
  void read_input(Index sample, std::span<Scalar> input) const {
    encoder_->read_input(sample, input);
  }

 protected:
  TableInputs(const Table& rows, const TableTransform& transform, bool with_targets)
      : transform_(transform),
        encoder_(
            std::make_shared<const detail::TableEncoder>(rows, transform.coding(), with_targets)) {}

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
  TableRegression with_transform(const TableTransform& other) const {
    return other == table_transform() ? *this : TableRegression(table(), other);
  }

  Shape target_shape() const { return encoder().target_shape(); }

  template <std::floating_point Target>
  void read_target(Index sample, std::span<Target> target) const {
    encoder().read_target(sample, target);
  }
};

/// The classes are those of the whole table, so that its parts agree.
class TableClassification : public TableInputs {
 public:
  TableClassification(const Table& rows, const TableTransform& transform)
      : TableInputs(rows, transform),
        classes_(std::make_shared<const detail::TableClasses>(
            detail::ClassNumbering::of(rows.contents()))) {}

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): it keeps the targets.
  TableClassification with_transform(const TableTransform& other) const {
    TableClassification same_labels = *this;
    static_cast<TableInputs&>(same_labels) = TableInputs::with_transform(other);
    return same_labels;
  }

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

inline TableRegression TableTransform::regression(const Table& rows) const { return {rows, *this}; }

inline TableClassification TableTransform::classification(const Table& rows) const {
  return {rows, *this};
}

inline TableInputs TableTransform::inputs(const Table& rows) const { return {rows, *this}; }

}  // namespace dlpar
