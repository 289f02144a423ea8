#pragma once

#include <cstdint>

#include <dlpar/core/partition.hpp>
#include <dlpar/core/shape.hpp>

namespace dlpar::detail {

enum class Spread : std::uint8_t {
  by_samples,
  by_channels,
  whole,  ///< Every partner has all activations, but only a term of their gradient.
  terms   ///< Every partner has a term of all activations, and all of their gradient.
};

/// A dense part of a matrix.
struct Block {
  Range rows;
  Range columns;

  Index size() const { return rows.size() * columns.size(); }
  Block operator&(const Block& other) const {
    return {overlap(rows, other.rows), overlap(columns, other.columns)};
  }
};

constexpr Index first_axis(const Shape& sample) { return sample.rank() == 0 ? 1 : sample[0]; }

/// The activations that one of a group of partners holds. They are a matrix with a row for each
/// pixel of each sample, and a column for each channel; a flat sample is one pixel.
struct Share {
  Spread spread = Spread::by_samples;
  Shape sample = {};
  Index unit = 1;  ///< Channels that stay together.
  int member = 0;
  int partners = 1;

  bool is_part() const { return spread == Spread::by_samples || spread == Spread::by_channels; }
  Index pixels() const { return sample.elements() / first_axis(sample); }

  Range samples(Index batch) const {
    return spread == Spread::by_samples ? Partition{batch, partners}[member] : Range{0, batch};
  }
  Range channels() const {
    if (spread != Spread::by_channels) return {0, first_axis(sample)};
    return Partition{first_axis(sample) / unit, partners, unit}[member];
  }
  Block block(Index batch) const {
    const Range own = samples(batch);
    return {{own.begin * pixels(), own.end * pixels()}, channels()};
  }

  /// The parts of all partners, one after another.
  Partition parts(Index batch) const {
    if (spread == Spread::by_samples) return {batch, partners, sample.elements()};
    return {first_axis(sample) / unit, partners, unit * pixels() * batch};
  }

  Share of(int other) const { return {spread, sample, unit, other, partners}; }
  Share as(Spread other, Index together = 1) const {
    return {other, sample, together, member, partners};
  }
};

}  // namespace dlpar::detail
