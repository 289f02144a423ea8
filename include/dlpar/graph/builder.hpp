// Makes a graph of layers and blocks. Templates end here; all that follows is compiled once.
#pragma once

#include <concepts>

#include <dlpar/graph/graph.hpp>
#include <dlpar/graph/wiring.hpp>

namespace dlpar::detail {

/// `void` stands for none, in a graph that never runs.
template <class B>
concept BackendOrNone = std::same_as<B, void> || Backend<B>;

template <BackendOrNone B, Layer L>
void add_layer(Graph& graph, const L& layer, const Site& site) {
  if constexpr (Backend<B>) {
    // A stage may refer to its layer, so the graph keeps that.
    graph.add(info_of(layer, site), [layer](const AnyStageSetup& setup) {
      return erase_stage<B>(setup, [&](const StageSetup<B>& own) { return layer.make_stage(own); });
    });
  } else {
    graph.add(info_of(layer, site), nullptr);
  }
}

template <BackendOrNone B>
class GraphBuilder : public Graph {
 public:
  explicit GraphBuilder(const Shape& sample) : Graph(sample) {}

  template <Block N>
  explicit GraphBuilder(const N& network) : Graph(network.input_shape()) {
    add(PartName{}, network);
  }

  /// Under the next number.
  template <LayerOrBlock P>
  void add(const P& part) {
    add(numbered_++, part);
  }

  template <LayerOrBlock P>
  void add(const PartName& label, const P& part) {
    Adder adder{*this};
    Circuit circuit{input_shape(), std::ssize(layers())};
    const Path root;
    const dlpar::Node last{output() - 1, output_shape()};
    end_with(Wiring<Adder>(adder, circuit, root).add(label, part, last).layer, circuit);
  }

 private:
  struct Adder {
    Graph& graph;
    template <Layer L>
    void operator()(const L& layer, const Site& site) const {
      add_layer<B>(graph, layer, site);
    }
  };

  Index numbered_ = 0;
};

}  // namespace dlpar::detail
