#pragma once

#include <utility>

#include <dlpar/data/table/classes.hpp>
#include <dlpar/data/table/coding_text.hpp>
#include <dlpar/data/table/encoder.hpp>
#include <dlpar/data/table/learning.hpp>
#include <dlpar/data/table_transform.hpp>

namespace dlpar {

DLPAR_INLINE TableTransform TableTransform::for_regression(const Table& train) {
  return TableTransform(detail::CodingLearner::learn(train, detail::TableTask::regression, true));
}

DLPAR_INLINE TableTransform TableTransform::for_classification(const Table& train) {
  return TableTransform(
      detail::CodingLearner::learn(train, detail::TableTask::classification, true));
}

DLPAR_INLINE std::string TableTransform::to_string() const { return detail::coding_text(*coding_); }

DLPAR_INLINE TableTransform TableTransform::parse(std::string_view text) {
  return TableTransform(detail::CodingParser::parse(text));
}

DLPAR_INLINE bool TableTransform::operator==(const TableTransform& other) const {
  return coding_ == other.coding_ || *coding_ == *other.coding_;
}

DLPAR_INLINE TableTransform TableTransform::unscaled(const Table& table, detail::TableTask task) {
  return TableTransform(detail::CodingLearner::learn(table, task, false));
}

DLPAR_INLINE TableTransform::TableTransform(detail::TableCoding coding)
    : coding_(std::make_shared<const detail::TableCoding>(std::move(coding))),
      names_(std::make_shared<const Names>(
          Names{names_of(coding_->features), names_of(coding_->targets)})) {}

DLPAR_INLINE std::vector<std::string> TableTransform::names_of(
    const std::vector<detail::ColumnCoding>& columns) const {
  std::vector<std::string> names;
  for (const detail::ColumnCoding& column : columns) {
    if (coding_->has_header && column.kind != detail::ColumnKind::unused) {
      names.push_back(column.name);
    }
  }
  return names;
}

DLPAR_INLINE TableRegression TableTransform::regression(const Table& rows) const {
  return {rows, *this};
}

DLPAR_INLINE TableClassification TableTransform::classification(const Table& rows) const {
  return {rows, *this};
}

DLPAR_INLINE TableInputs TableTransform::inputs(const Table& rows) const { return {rows, *this}; }

DLPAR_INLINE const Table& TableInputs::table() const { return encoder_->table(); }

DLPAR_INLINE TableInputs TableInputs::with_transform(const TableTransform& other) const {
  return other == transform_ ? *this : TableInputs(table(), other);
}

DLPAR_INLINE Shape TableInputs::input_shape() const { return encoder_->input_shape(); }

template <std::floating_point Scalar>
void TableInputs::read_input(Index sample, std::span<Scalar> input) const {
  encoder_->read_input(sample, input);
}

DLPAR_INLINE TableInputs::TableInputs(const Table& rows, const TableTransform& transform,
                                      bool with_targets)
    : transform_(transform),
      encoder_(
          std::make_shared<const detail::TableEncoder>(rows, transform.coding(), with_targets)) {}

DLPAR_INLINE TableRegression TableRegression::with_transform(const TableTransform& other) const {
  return other == table_transform() ? *this : TableRegression(table(), other);
}

DLPAR_INLINE Shape TableRegression::target_shape() const { return encoder().target_shape(); }

template <std::floating_point Target>
void TableRegression::read_target(Index sample, std::span<Target> target) const {
  encoder().read_target(sample, target);
}

DLPAR_INLINE TableClassification::TableClassification(const Table& rows,
                                                      const TableTransform& transform)
    : TableInputs(rows, transform),
      classes_(std::make_shared<const detail::TableClasses>(
          detail::ClassNumbering::of(rows.contents()))) {}

DLPAR_INLINE TableClassification
TableClassification::with_transform(const TableTransform& other) const {
  TableClassification same_labels = *this;
  static_cast<TableInputs&>(same_labels) = TableInputs::with_transform(other);
  return same_labels;
}

}  // namespace dlpar
