#pragma once

#include <cstdint>

#include <dlpar/core/partition.hpp>
#include <dlpar/core/shape.hpp>
#include <dlpar/graph/layer.hpp>

namespace dlpar::detail {

/// How a tensor group holds a value.
enum class Distribution : std::uint8_t {
  batch_sharded,
  feature_sharded,
  token_sharded,  ///< The tokens of all samples are dealt evenly: sequence parallelism.
  replicated,     ///< Every member has all of it, but only a term of its gradient.
  partial         ///< Every member has a term of it, and all of its gradient.
};

/// A dense part of a matrix.
struct Region {
  Range rows;
  Range columns;

  Index size() const { return rows.size() * columns.size(); }
  Region operator&(const Region& other) const {
    return {overlap(rows, other.rows), overlap(columns, other.columns)};
  }
};

/// One member's part of a value. The value is a matrix, with a column for each feature and a row
/// for each pixel or token of each sample; a flat sample is one pixel.
struct Shard {
  Distribution distribution = Distribution::batch_sharded;
  Shape sample = {};
  Index unit = 1;  ///< Features that stay together.
  int member = 0;
  int members = 1;

  bool is(Distribution other) const { return distribution == other; }
  bool has_some_rows() const {
    return is(Distribution::batch_sharded) || is(Distribution::token_sharded);
  }
  bool is_part() const { return has_some_rows() || is(Distribution::feature_sharded); }
  Index pixels() const { return sample.elements() / features_of(sample); }

  Range rows(Index batch) const {
    if (is(Distribution::token_sharded)) return Partition{batch * pixels(), members}[member];
    if (is(Distribution::batch_sharded)) return Partition{batch, members, pixels()}[member];
    return {0, batch * pixels()};
  }
  Range features() const {
    if (!is(Distribution::feature_sharded)) return {0, features_of(sample)};
    return Partition{features_of(sample) / unit, members, unit}[member];
  }
  Region region(Index batch) const { return {rows(batch), features()}; }

  /// The parts of all members, one after another.
  Partition parts(Index batch) const {
    if (is(Distribution::batch_sharded)) return {batch, members, sample.elements()};
    if (is(Distribution::token_sharded)) return {batch * pixels(), members, features_of(sample)};
    return {features_of(sample) / unit, members, unit * pixels() * batch};
  }

  Shard of(int other) const { return {distribution, sample, unit, other, members}; }
  Shard as(Distribution other, Index together = 1) const {
    return {other, sample, together, member, members};
  }

  /// How the value's gradient is held.
  Shard of_gradient() const {
    if (is_part()) return *this;
    return as(is(Distribution::replicated) ? Distribution::partial : Distribution::replicated);
  }
};

}  // namespace dlpar::detail
