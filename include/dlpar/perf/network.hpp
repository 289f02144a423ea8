// A network as the performance model sees it: the trainer's own graph, without any code to run it.
#pragma once

#include <algorithm>
#include <span>

#include <dlpar/nn/blocks/sequential.hpp>
#include <dlpar/nn/losses/loss.hpp>

namespace dlpar::perf {

class Network {
 public:
  template <LayerOrBlock... Parts>
  Network(const Sequential<Parts...>& network) : Network(Input(network.input_shape()), network) {}

  /// For a block that has no `Input` of its own.
  template <LayerOrBlock P>
  Network(const Input& input, const P& body) : Network(graph_of(input, body)) {}

  // For the library.
  explicit Network(detail::Graph graph) : graph_(std::move(graph)) {
    const Shape& output = graph_.output_shape();
    const Index positions = output.rank() == 2 || output.rank() == 3 ? detail::rows_in(output) : 0;
    graph_.set_loss({.target_bytes = Index{sizeof(Index)} * std::max<Index>(positions, 1),
                     .takes_split_outputs = true,
                     .positions = positions,
                     .totals = positions > 0 ? 1 : 0,
                     .scratch = detail::loss_scratch_per_sample});
  }

  const Shape& input_shape() const { return graph_.input_shape(); }
  std::span<const LayerInfo> layers() const { return graph_.layers(); }
  /// Without running statistics.
  Index parameter_count() const { return graph_.parameter_count(); }
  /// Of the forward pass of one sample.
  Index flops() const { return graph_.flops(); }

  // For the library.

  const detail::Graph& graph() const { return graph_; }

 private:
  template <LayerOrBlock P>
  static detail::Graph graph_of(const Input& input, const P& body) {
    detail::GraphBuilder<void> graph(input.shape);
    graph.add(PartName{}, body);
    return graph;
  }

  detail::Graph graph_;
};

}  // namespace dlpar::perf
