#pragma once

#include <algorithm>

#include <dlpar/backend/backend.hpp>
#include <dlpar/backend/cpu/panels.hpp>

namespace dlpar::detail::cpu {

/// Where a parameter's values lie, for life. Logically it is a matrix with a row for each output
/// and PyTorch's order within a row. Each layout is what its product streams from end to end:
///
///   convolution   [group][output panel][tap][input channel][16]
///   linear, token [block of inputs][output panel][input][16]
///   plain         [row][column]
class WeightLayout {
 public:
  /// Inputs in a block of a linear layer: a whole number of panels and of register tiles.
  static constexpr Index linear_block = 192;
  /// On tokens the results outweigh the weights, so they are to be swept as seldom as can be.
  static constexpr Index token_block = 256;

  constexpr WeightLayout() = default;
  constexpr WeightLayout(ParameterRole role, const Shape& shape, Index groups)
      : role_(role), rows_(shape[0]), columns_(shape.without_first().elements()) {
    if (role != ParameterRole::conv_weight) return;
    taps_ = columns_ / shape[1];
    // Depthwise filters share panels, so that one vector serves many groups.
    const bool depthwise = groups == rows_ && shape[1] == 1;
    groups_ = depthwise ? 1 : groups;
    rows_ /= groups_;
  }

  /// In scalars, padding included.
  constexpr Index size() const {
    return groups_ * (role_ == ParameterRole::plain ? rows_ : whole_panels(rows_)) * columns_;
  }

  constexpr Index offset(Index row, Index column) const {
    if (role_ == ParameterRole::plain) return row * columns_ + column;
    if (role_ == ParameterRole::linear_weight) return offset_in<linear_block>(row, column);
    if (role_ == ParameterRole::token_weight) return offset_in<token_block>(row, column);
    const Index depth = column % taps_ * (columns_ / taps_) + column / taps_;
    return row / rows_ * whole_panels(rows_) * columns_ + depth * panel_width +
           panel_offset(row % rows_, columns_ * panel_width);
  }

 private:
  template <Index Length>
  constexpr Index offset_in(Index row, Index column) const {
    const Range block = piece(column / Length * Length, Length, columns_);
    return block.begin * whole_panels(rows_) + (column - block.begin) * panel_width +
           panel_offset(row, block.size() * panel_width);
  }

  ParameterRole role_ = ParameterRole::plain;
  Index rows_ = 0;  // of one group
  Index columns_ = 0;
  Index taps_ = 1;
  Index groups_ = 1;
};

}  // namespace dlpar::detail::cpu
