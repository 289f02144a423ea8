// The kernels of `BatchNorm` that go over all rows, two each way. A matrix is one of the worker's
// groups, and a column a pack of channels.
#pragma once

#include <cstdint>

#include <dlpar/backend/batch_norm.hpp>
#include <dlpar/backend/clamp.hpp>
#include <dlpar/backend/cuda/column_sums.hpp>
#include <dlpar/backend/variance.hpp>

namespace dlpar::detail::gpu {

/// What the statistics make of each channel: [group][mean, scale, gain, bias][channel]. The scale
/// is 1 / sqrt(variance + eps), and the gain that times the weight.
template <class T>
struct Normalisers {
  static constexpr Index parts = 4;

  DLPAR_HOST_DEVICE T* of(Index group, Index part, Index channel) const {
    return values + (group * parts + part) * channels + channel;
  }
  DLPAR_HOST_DEVICE void set(Index group, Index channel, T mean, T variance) const {
    const T scale = 1 / std::sqrt(variance + eps);
    *of(group, 0, channel) = mean;
    *of(group, 1, channel) = scale;
    *of(group, 2, channel) = weight[channel] * scale;
    *of(group, 3, channel) = bias[channel];
  }

  T* values;
  Index channels;
  const T* weight;
  const T* bias;
  T eps;
};

/// One thread's view of a group's rows in a pack of channels.
template <class T, int Lanes>
struct NormColumn {
  using Values = Pack<T, Lanes>;

  DLPAR_HOST_DEVICE NormColumn(const Normalisers<T>& all, Index group, Index channel)
      : mean(Values::at(all.of(group, 0, channel))),
        scale(Values::at(all.of(group, 1, channel))),
        gain(Values::at(all.of(group, 2, channel))),
        bias(Values::at(all.of(group, 3, channel))) {}

  DLPAR_HOST_DEVICE T y(T x, int lane) const { return gain[lane] * (x - mean[lane]) + bias[lane]; }
  DLPAR_HOST_DEVICE T z(T x, int lane) const { return (x - mean[lane]) * scale[lane]; }

  Values mean, scale, gain, bias;
};

/// What all four kernels know.
template <class T, class Stored, int Lanes>
struct NormRows {
  /// That a thread loads before it uses any, so that it waits for memory only once.
  static constexpr int at_once = 4;
  using Values = Pack<T, Lanes>;

  DLPAR_HOST_DEVICE Index group(Index matrix) const { return first_group + matrix; }
  DLPAR_HOST_DEVICE Index pack(Index row, Index column) const { return row * packs + column; }
  DLPAR_HOST_DEVICE NormColumn<T, Lanes> column_of(Cell cell) const {
    return {normalisers, group(cell.matrix), cell.column * Lanes};
  }

  /// Of the output's gradient, with the input. It is taken back through any ReLU.
  struct Slopes {
    Values x;
    Values dy;
    unsigned passed;
  };
  DLPAR_HOST_DEVICE Slopes load(const Stored* dy, Index at) const {
    return {Values::at(x + at * Lanes), Values::at(dy + at * Lanes),
            passed != nullptr ? passed[at] : 0U};
  }
  DLPAR_HOST_DEVICE T slope(const Slopes& own, const NormColumn<T, Lanes>& column, int lane) const {
    if (passed == nullptr) return clamp.through(column.y(own.x[lane], lane), own.dy[lane]);
    return (own.passed >> lane & 1) != 0 ? own.dy[lane] : T{};
  }

  RowGroups groups;
  Index first_group;
  Index packs;  ///< Of a row.
  Normalisers<T> normalisers;
  Clamp<T> clamp;
  const Stored* x;
  /// After a sum, the input does not tell what passed the ReLU. Then each pack has a bit for each
  /// lane.
  std::uint8_t* passed;
};

/// Takes a few rows at a time around their own mean, which is exact enough in `T`, and moves their
/// moments to the group's first row in wide arithmetic. `Use` gets each channel's mean and
/// variance.
template <class T, class Stored, int Lanes, class Use>
struct MeasureInput {
  static constexpr Index least_rows = 32;
  static constexpr int at_once = 8;
  using Sums = WideSums<T, 2 * Lanes>;
  using Values = Pack<T, Lanes>;

  NormRows<T, Stored, Lanes> all;
  Use use;

  DLPAR_HOST_DEVICE Values load(Index row, Index column) const {
    return Values::at(all.x + all.pack(row, column) * Lanes);
  }

  DLPAR_HOST_DEVICE Sums sum(Cell cell, Index apart) const {
    const Range rows = all.groups.own_rows(all.group(cell.matrix));
    const Values origin = load(rows.begin, cell.column);
    Sums sums{};
    for (Index first = rows.begin + cell.row; first < rows.end; first += at_once * apart) {
      Values x[at_once] = {};
      int count = 0;
      DLPAR_UNROLLED
      for (int i = 0; i < at_once; ++i) {
        if (first + i * apart >= rows.end) continue;
        x[i] = load(first + i * apart, cell.column);
        ++count;
      }
      DLPAR_UNROLLED
      for (int lane = 0; lane < Lanes; ++lane) add(x, count, lane, origin[lane], sums);
    }
    return sums;
  }

  DLPAR_HOST_DEVICE static void add(const Values (&x)[at_once], int count, int lane, Wide<T> origin,
                                    Sums& sums) {
    T centre = 0;
    DLPAR_UNROLLED
    for (const Values& row : x) centre += row[lane];
    centre *= 1 / static_cast<T>(count);
    T distances = 0;
    T squares = 0;
    DLPAR_UNROLLED
    for (int i = 0; i < at_once; ++i) {
      const T distance = i < count ? x[i][lane] - centre : T{};
      distances += distance;
      squares += distance * distance;
    }
    const Wide<T> shift = centre - origin;
    const Wide<T> shifted = count * shift + distances;
    sums.parts[lane] += shifted;
    sums.parts[Lanes + lane] += squares + shift * (shifted + distances);
  }

  DLPAR_HOST_DEVICE void finish(Index matrix, Index column, const Sums& sums) const {
    const Range rows = all.groups.own_rows(all.group(matrix));
    const Values origin = load(rows.begin, column);
    const Wide<T> share = 1 / static_cast<Wide<T>>(rows.size());
    DLPAR_UNROLLED
    for (int lane = 0; lane < Lanes; ++lane) {
      const Wide<T> distance = share * sums.parts[lane];
      use(all.group(matrix), column * Lanes + lane, origin[lane] + distance,
          variance_from(distance, share * sums.parts[Lanes + lane]));
    }
  }
};

/// A cell's row stands for `at_once` rows.
template <class T, class Stored, int Lanes>
struct Normalise {
  using Rows = NormRows<T, Stored, Lanes>;
  using Values = Pack<T, Lanes>;

  Rows all;
  const Stored* shortcut;  ///< It may be null.
  Stored* y;

  DLPAR_HOST_DEVICE void operator()(Cell cell) const {
    const Range rows = all.groups.own_rows(all.group(cell.matrix));
    const Index first = rows.begin + cell.row * Rows::at_once;
    const NormColumn<T, Lanes> column = all.column_of(cell);
    Values x[Rows::at_once] = {};
    Values more[Rows::at_once] = {};
    DLPAR_UNROLLED
    for (int i = 0; i < Rows::at_once; ++i) {
      if (first + i >= rows.end) continue;
      const Index at = all.pack(first + i, cell.column) * Lanes;
      x[i] = Values::at(all.x + at);
      if (shortcut != nullptr) more[i] = Values::at(shortcut + at);
    }
    DLPAR_UNROLLED
    for (int i = 0; i < Rows::at_once; ++i) {
      if (first + i >= rows.end) continue;
      unsigned passed = 0;
      DLPAR_UNROLLED
      for (int lane = 0; lane < Lanes; ++lane) {
        const T value = column.y(x[i][lane], lane) + more[i][lane];
        passed |= all.clamp.through(value, 1) != 0 ? 1U << lane : 0;
        all.clamp.set(x[i][lane], value);
      }
      const Index at = all.pack(first + i, cell.column);
      x[i].store(y + at * Lanes);
      if (all.passed != nullptr) all.passed[at] = static_cast<std::uint8_t>(passed);
    }
  }
};

/// Sums the slopes, and those times z, into [group][2][channel].
template <class T, class Stored, int Lanes>
struct MeasureSlopes {
  static constexpr Index least_rows = 32;
  using Rows = NormRows<T, Stored, Lanes>;
  using Sums = WideSums<T, 2 * Lanes>;

  Rows all;
  const Stored* dy;
  T* results;
  T* bias_gradient;  ///< These two get the same, unless they are null.
  T* weight_gradient;

  DLPAR_HOST_DEVICE Sums sum(Cell cell, Index apart) const {
    const Range rows = all.groups.own_rows(all.group(cell.matrix));
    const NormColumn<T, Lanes> column = all.column_of(cell);
    Sums sums{};
    for (Index first = rows.begin + cell.row; first < rows.end;) {
      T run[2 * Lanes] = {};
      for (Index terms = 0; terms < short_run && first < rows.end;
           terms += Rows::at_once, first += Rows::at_once * apart) {
        typename Rows::Slopes own[Rows::at_once] = {};
        DLPAR_UNROLLED
        for (int i = 0; i < Rows::at_once; ++i) {
          if (first + i * apart < rows.end)
            own[i] = all.load(dy, all.pack(first + i * apart, cell.column));
        }
        DLPAR_UNROLLED
        for (int i = 0; i < Rows::at_once; ++i) {
          if (first + i * apart < rows.end) add(own[i], column, run);
        }
      }
      DLPAR_UNROLLED
      for (int part = 0; part < 2 * Lanes; ++part) sums.parts[part] += run[part];
    }
    return sums;
  }

  DLPAR_HOST_DEVICE void add(const typename Rows::Slopes& own, const NormColumn<T, Lanes>& column,
                             T (&run)[2 * Lanes]) const {
    DLPAR_UNROLLED
    for (int lane = 0; lane < Lanes; ++lane) {
      const T slope = all.slope(own, column, lane);
      run[lane] += slope;
      run[Lanes + lane] += slope * column.z(own.x[lane], lane);
    }
  }

  DLPAR_HOST_DEVICE void finish(Index matrix, Index column, const Sums& sums) const {
    const Index channels = all.normalisers.channels;
    DLPAR_UNROLLED
    for (int lane = 0; lane < Lanes; ++lane) {
      const Index channel = column * Lanes + lane;
      const T plain = results[2 * all.group(matrix) * channels + channel] =
          static_cast<T>(sums.parts[lane]);
      const T times_z = results[(2 * all.group(matrix) + 1) * channels + channel] =
          static_cast<T>(sums.parts[Lanes + lane]);
      if (bias_gradient != nullptr) bias_gradient[channel] = plain;
      if (weight_gradient != nullptr) weight_gradient[channel] = times_z;
    }
  }
};

/// Its cells are those of `Normalise`. `dx` may be the memory of `dy`.
template <class T, class Stored, int Lanes>
struct UndoNormalise {
  using Rows = NormRows<T, Stored, Lanes>;
  using Values = Pack<T, Lanes>;

  Rows all;
  const Stored* dy;
  const T* sums;  ///< Of all workers. Null if the statistics do not depend on the input.
  Stored* dx;     ///< Either may be null.
  Stored* shortcut_gradient;

  DLPAR_HOST_DEVICE void operator()(Cell cell) const {
    const Index group = all.group(cell.matrix);
    const Range rows = all.groups.own_rows(group);
    const Index first = rows.begin + cell.row * Rows::at_once;
    const NormColumn<T, Lanes> column = all.column_of(cell);
    const Values plain = sum(2 * group, cell.column);
    const Values times_z = sum(2 * group + 1, cell.column);
    const T share = 1 / static_cast<T>(all.groups.all_rows(group));
    typename Rows::Slopes own[Rows::at_once] = {};
    DLPAR_UNROLLED
    for (int i = 0; i < Rows::at_once; ++i) {
      if (first + i < rows.end) own[i] = all.load(dy, all.pack(first + i, cell.column));
    }
    DLPAR_UNROLLED
    for (int i = 0; i < Rows::at_once; ++i) {
      if (first + i >= rows.end) continue;
      Values slopes;
      Values result;
      DLPAR_UNROLLED
      for (int lane = 0; lane < Lanes; ++lane) {
        slopes[lane] = all.slope(own[i], column, lane);
        result[lane] =
            column.gain[lane] * (slopes[lane] - share * plain[lane] -
                                 column.z(own[i].x[lane], lane) * (share * times_z[lane]));
      }
      const Index at = all.pack(first + i, cell.column) * Lanes;
      if (dx != nullptr) result.store(dx + at);
      if (shortcut_gradient != nullptr) slopes.store(shortcut_gradient + at);
    }
  }

  DLPAR_HOST_DEVICE Values sum(Index row, Index column) const {
    return sums != nullptr ? Values::at(sums + all.pack(row, column) * Lanes) : Values{};
  }
};

}  // namespace dlpar::detail::gpu
