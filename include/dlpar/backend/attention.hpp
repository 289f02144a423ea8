// What attention asks of a back end: softmax(Q Kt / sqrt(d)) V for each head. Only the logarithm L
// of each row's sum is kept, and the backward pass makes the probabilities again:
//
//   P = exp(S - L)    dV = Pt dO    dS = P (dO Vt - rowsum(dO O))    dQ = dS K    dK = dSt Q
#pragma once

#include <cmath>
#include <limits>

#include <dlpar/backend/backend.hpp>
#include <dlpar/core/random.hpp>

namespace dlpar::detail {

/// Of one worker's heads. Those of a group are neighbours, and share a head of keys and values.
struct AttentionProblem {
  Index groups;
  Index heads_in_group;
  Index head_size;
  Index tokens;  ///< Of a sample.
  bool causal;
  Index padding_token;

  constexpr Index heads() const { return groups * heads_in_group; }
  constexpr Index width() const { return heads() * head_size; }
  constexpr Index key_width() const { return groups * head_size; }
  double scale() const { return 1 / std::sqrt(static_cast<double>(head_size)); }
};

/// Each draw is keyed by its sample's place, its head, its query and its key.
template <class T>
struct AttentionDropout {
  Random random{};
  float p = 0;
  T scale = 1;
  Index first_head = 0;  ///< This worker's.
  Index all_heads = 0;
  Index tokens = 0;

  DLPAR_HOST_DEVICE Index start_of(Index place, Index head) const {
    return (place * all_heads + first_head + head) * tokens * tokens;
  }

  DLPAR_HOST_DEVICE T factor(Index start, Index query, Index key) const {
    return scale *
           static_cast<T>(static_cast<int>(random.uniform(start + key * tokens + query) >= p));
  }
};

/// Scores stay finite, which -ffast-math needs. A row's maximum starts above a hidden score, so a
/// query that sees no key gets zeros.
template <class T>
inline constexpr T hidden_score = std::numeric_limits<T>::lowest() / 2;
template <class T>
inline constexpr T least_maximum = std::numeric_limits<T>::lowest() / 4;

/// Every array is [sample][token][head][d]. The queries are those of the last keys' tokens.
template <Backend B>
struct AttentionPass {
  Index samples;
  Index queries;  ///< Of a sample, like the next.
  Index keys;
  ConstValues<B> q;
  ConstValues<B> k;
  ConstValues<B> v;
  ConstValues<B> tokens;  ///< Of the keys. Empty if there is no padding.
  Values<B> output;
  Values<B> log_sums;  ///< [sample][head][query]
  Values<B> scratch;
  typename B::template Span<const Index> places;
  AttentionDropout<typename B::Scalar> dropout;
  ConstValues<B> output_gradient;
  Values<B> dq;  ///< Any of these three may be empty.
  Values<B> dk;
  Values<B> dv;
};

}  // namespace dlpar::detail
