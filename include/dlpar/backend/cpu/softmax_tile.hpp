// The softmax of attention, on a tile of scores that lies as [panel][key][16 queries]. Vectors run
// along the queries, so maxima and sums over keys need no shuffles.
#pragma once

#include <algorithm>

#include <dlpar/backend/attention.hpp>
#include <dlpar/backend/cpu/elementwise.hpp>
#include <dlpar/core/math.hpp>

namespace dlpar::detail::cpu {

/// Each of these loops takes a range of panels.
template <class T>
struct ScoreTile {
  static constexpr bool is_compute_bound = true;

  Images<T> scores;
  Index keys;

  DLPAR_ALWAYS_INLINE void for_each_lane(const auto& function) const {
    visit_blocks<panel_width>({0, panel_width}, function);
  }
};

/// Makes scores into exponentials, and brings each query's maximum and sum up to date.
template <class T>
struct Exponentiate : ScoreTile<T> {
  T* maxima;
  T* sums;
  T* shrinkage;  ///< To write: the factor on all that earlier tiles have given.

  DLPAR_ALWAYS_INLINE void operator()(Range panels) const {
    for (Index first = panels.begin * panel_width; first < panels.end * panel_width;
         first += panel_width) {
      T* const panel = this->scores.at(0, 0, first);
      T most[panel_width];
      T sum[panel_width] = {};
      std::copy_n(maxima + first, panel_width, most);
      for (Index key = 0; key < this->keys; ++key) {
        this->for_each_lane([&](Index i) DLPAR_ALWAYS_INLINE {
          const T score = panel[key * panel_width + i];
          const T before = most[i];
          most[i] = score > before ? score : before;
        });
      }
      for (Index key = 0; key < this->keys; ++key) {
        this->for_each_lane([&](Index i) DLPAR_ALWAYS_INLINE {
          T& score = panel[key * panel_width + i];
          sum[i] += score = math::exp(score - most[i]);
        });
      }
      this->for_each_lane([&](Index i) DLPAR_ALWAYS_INLINE {
        const T factor = math::exp(maxima[first + i] - most[i]);
        shrinkage[first + i] = factor;
        sums[first + i] = factor * sums[first + i] + sum[i];
        maxima[first + i] = most[i];
      });
    }
  }
};

/// Writes dropout's factors.
template <class T>
struct DrawFactors : ScoreTile<T> {
  AttentionDropout<T> dropout;
  Index start;
  Index first_query;
  Index first_key;

  DLPAR_ALWAYS_INLINE void operator()(Range panels) const {
    for (Index first = panels.begin * panel_width; first < panels.end * panel_width;
         first += panel_width) {
      T* const panel = this->scores.at(0, 0, first);
      for (Index key = 0; key < this->keys; ++key) {
        this->for_each_lane([&](Index i) DLPAR_ALWAYS_INLINE {
          panel[key * panel_width + i] =
              dropout.factor(start, first_query + first + i, first_key + key);
        });
      }
    }
  }
};

template <class T>
struct MultiplyBy : ScoreTile<T> {
  const T* factors;  ///< Laid out like the scores.

  DLPAR_ALWAYS_INLINE void operator()(Range panels) const {
    const Index stride = this->scores.panel_stride;
    for (Index start = panels.begin * stride; start < panels.end * stride; start += stride) {
      visit_blocks<panel_width>({start, start + this->keys * panel_width},
                                [&](Index i)
                                    DLPAR_ALWAYS_INLINE { this->scores.data[i] *= factors[i]; });
    }
  }
};

/// Makes scores into probabilities, and the probabilities' gradient into the scores'.
template <class T>
struct UndoSoftmax : ScoreTile<T> {
  T* gradient;  ///< Laid out like the scores.
  const T* log_sums;
  const T* means;  ///< Of each query's gradient, weighted by the probabilities.

  DLPAR_ALWAYS_INLINE void operator()(Range panels) const {
    for (Index first = panels.begin * panel_width; first < panels.end * panel_width;
         first += panel_width) {
      const Index start = panel_offset(first, this->scores.panel_stride);
      for (Index at = start; at < start + this->keys * panel_width; at += panel_width) {
        this->for_each_lane([&](Index i) DLPAR_ALWAYS_INLINE {
          const T probability = math::exp(this->scores.data[at + i] - log_sums[first + i]);
          this->scores.data[at + i] = probability;
          gradient[at + i] = probability * (gradient[at + i] - means[first + i]);
        });
      }
    }
  }
};

}  // namespace dlpar::detail::cpu
