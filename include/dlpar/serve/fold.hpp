// With fixed statistics a `BatchNorm` is a factor and an offset for each channel, so the product
// before it can apply it for nothing.
#pragma once

#include <cmath>
#include <vector>

#include <dlpar/backend/long_sum.hpp>
#include <dlpar/runtime/parameter_store.hpp>

namespace dlpar::detail {

/// The product's weights are scaled, and the norm's bias becomes the product's.
template <std::floating_point T>
void fold_norm(ParameterStore& store, Range of_product, double eps) {
  const auto read = [&](Index p, Range rows) {
    std::vector<T> values(rows.size() * store.width(p));
    store.read(p, {}, rows, Buffer::of(std::span(values)));
    return values;
  };
  const Index weight = of_product.begin;
  const Index norm = of_product.end;
  const Range channels{0, store.shape(weight)[0]};
  std::vector<T> factors = read(norm, channels);
  std::vector<T> offsets = read(norm + 1, channels);
  const std::vector<T> mean = read(norm + 2, channels);
  const std::vector<T> variance = read(norm + 3, channels);
  const std::vector<T> bias =
      of_product.size() > 1 ? read(weight + 1, channels) : std::vector<T>(mean.size());
  for (Index c = 0; c < channels.end; ++c) {
    const Wide<T> factor = factors[c] / std::sqrt(Wide<T>{variance[c]} + eps);
    factors[c] = static_cast<T>(factor);
    offsets[c] = static_cast<T>(offsets[c] + factor * (Wide<T>{bias[c]} - mean[c]));
  }
  store.write(norm + 1, {}, channels, Buffer::of(std::span(offsets)));

  const Index width = store.width(weight);
  const Index rows_at_once = ceil_div(Index{1} << 20, width);
  for (Index first = 0; first < channels.end; first += rows_at_once) {
    const Range rows = piece(first, rows_at_once, channels.end);
    std::vector<T> values = read(weight, rows);
    for (Index i = 0; i < std::ssize(values); ++i) values[i] *= factors[first + i / width];
    store.write(weight, {}, rows, Buffer::of(std::span(values)));
  }
}

/// Those that the passes have marked.
inline void fold_norms(const Graph& graph, const ShardedGraph& sharded, ParameterStore& store) {
  const auto fold =
      store.scalar() == NumberType::of<float>() ? fold_norm<float> : fold_norm<double>;
  for (const ShardedGraph::Node& node : sharded.nodes) {
    if (node.fused.empty() || !node.fused[0].is_folded) continue;
    fold(store, graph.nodes()[node.layers.begin].parameters,
         graph.layers()[node.layers.begin + 1].eps_of_fold.value_or(0));
  }
}

}  // namespace dlpar::detail
