// A network as the performance model sees it: the trainer's own graph, without any code to run it.
#pragma once

#include <span>

#include <dlpar/nn/blocks/sequential.hpp>

namespace dlpar::perf {

class Network {
 public:
  template <LayerOrBlock... Parts>
  Network(const Sequential<Parts...>& network) : Network(Input(network.input_shape()), network) {}

  /// For a block that has no `Input` of its own.
  template <LayerOrBlock P>
  Network(const Input& input, const P& body) : graph_(input.shape) {
    graph_.add(PartName{}, body);
    const Shape& output = graph_.output_shape();
    graph_.set_loss(
        {.target_bytes = Index{sizeof(Index)} * (detail::is_sequence(output) ? output[0] : 1),
         .takes_split_outputs = true,
         .is_per_token = detail::is_sequence(output)});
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
  detail::GraphBuilder<void> graph_;
};

}  // namespace dlpar::perf
