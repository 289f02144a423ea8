// What `BatchNorm` asks of a back end that has an operation for it. With z = (x - mean) /
// sqrt(variance + eps), and means over the rows of a group:
//
//   y = weight z + bias        dx = weight (dy - mean(dy) - z mean(dy z)) / sqrt(variance + eps)
#pragma once

#include <algorithm>
#include <cmath>
#include <optional>

#include <dlpar/backend/backend.hpp>
#include <dlpar/backend/long_sum.hpp>

namespace dlpar::detail {

struct NormProblem {
  Index channels;
  double eps;
  Epilogue epilogue;
};

/// Runs of the rows of all workers, each with statistics of its own. A row is a pixel or a flat
/// sample.
struct RowGroups {
  Index size;
  Index total;
  Range own;

  constexpr Index count() const { return ceil_div(total, size); }
  constexpr Index all_rows(Index group) const { return piece(group * size, size, total).size(); }
  /// Counted from this worker's first.
  constexpr Range own_rows(Index group) const {
    const Range rows = overlap({group * size, (group + 1) * size}, own);
    return {rows.begin - own.begin, rows.end - own.begin};
  }
  constexpr Range own_groups() const {
    return own.empty() ? Range{} : Range{own.begin / size, ceil_div(own.end, size)};
  }
};

template <std::floating_point T>
struct RunningStatistics {
  /// The running variance is unbiased, so a single value says nothing about it. It would also make
  /// the mean far noisier than whole groups do, unless those are only pairs.
  DLPAR_HOST_DEVICE void track(Index channel, T group_mean, T group_variance, T count) const {
    if (count > 1 || comes_in_pairs) move(mean[channel], group_mean);
    if (count > 1) move(variance[channel], group_variance * (count / (count - 1)));
  }
  /// A step that is rounded away would leave the mean of a constant channel short for ever, by an
  /// amount that its vanishing variance magnifies.
  DLPAR_HOST_DEVICE void move(T& running, T measured) const {
    const auto moved = static_cast<T>((1 - momentum) * running + momentum * measured);
    running = moved == running && momentum > 0 ? std::nextafter(running, measured) : moved;
  }

  T* mean;
  T* variance;
  Wide<T> momentum;
  bool comes_in_pairs;
};

/// What a pass has beside its `Buffers`. Whatever is absent or not wanted is empty.
template <class B>
struct NormPass {
  Weights<B> weights;
  ConstValues<B> mean;  ///< These two are the running statistics.
  ConstValues<B> variance;
  /// If there are any, the pass measures statistics of its own, and moves these.
  std::optional<RunningStatistics<typename B::Scalar>> running;
  ConstValues<B> shortcut;
  Values<B> shortcut_gradient;
  FunctionRef<void(Values<B>)> sum_over_workers;  ///< None if this one has all samples.
};

}  // namespace dlpar::detail
