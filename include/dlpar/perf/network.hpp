// A network as the performance model sees it: the trainer's own list of layers, without any code
// to run them.
#pragma once

#include <span>
#include <vector>

#include <dlpar/graph/layer_info.hpp>
#include <dlpar/nn/blocks/sequential.hpp>

namespace dlpar::perf {

class Network {
 public:
  template <LayerOrBlock... Parts>
  Network(const Sequential<Parts...>& network) : Network(Input(network.input_shape()), network) {}

  /// For a block that has no `Input` of its own.
  template <LayerOrBlock P>
  Network(const Input& input, const P& body) : input_(input.shape) {
    Adder adder{layers_};
    Index count = 0;
    const detail::Path root;
    const Node output = Wiring<Adder>(adder, count, root).add(body, Node{-1, input_});
    detail::check_connections(layers_, output.layer);
  }

  const Shape& input_shape() const { return input_; }
  std::span<const LayerInfo> layers() const { return layers_; }

  /// Without running statistics.
  Index parameter_count() const {
    Index count = 0;
    for (const LayerInfo& layer : layers_) {
      for (const ParameterSpec& spec : layer.parameters)
        count += spec.change == Change::by_optimizer ? spec.shape.elements() : 0;
    }
    return count;
  }

  /// Of the forward pass of one sample.
  Index flops() const {
    Index sum = 0;
    for (const LayerInfo& layer : layers_) sum += layer.flops;
    return sum;
  }

 private:
  struct Adder {
    std::vector<LayerInfo>& layers;
    template <Layer L>
    void operator()(const L& layer, const detail::Site& site) const {
      detail::append_layer(layers, detail::info_of(layer, site));
    }
  };

  Shape input_;
  std::vector<LayerInfo> layers_;
};

}  // namespace dlpar::perf
