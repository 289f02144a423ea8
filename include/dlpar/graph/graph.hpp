// What a network computes: values, the nodes that make them, and a table of parameters. It knows
// nothing of workers or batches. Nodes stand in an order in which they can run.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include <dlpar/core/compiled.hpp>
#include <dlpar/graph/any_stage.hpp>
#include <dlpar/graph/layer_info.hpp>
#include <dlpar/graph/parameter_options.hpp>

namespace dlpar::detail {

class Graph {
 public:
  /// Of one sample. One axis is the features, and the others are its rows: pixels or tokens.
  struct Value {
    Shape shape;
    Index integers = 0;  ///< If positive, its elements are whole numbers below this.
    std::vector<Index> readers = {};
  };

  struct Node {
    std::vector<Index> inputs;
    Index output;
    Range parameters;
    StageMaker make_stage;  ///< Empty in a graph that is only to be priced.
  };

  struct Parameter {
    std::string name;
    ParameterSpec spec;
    Index node;
    bool decays = true;
    /// The parameter whose values it is, if it is tied. It then has none of its own.
    std::optional<Index> owner = std::nullopt;
  };

  /// The node that ends the graph in training, and compares its output with the targets.
  struct Loss {
    Index target_bytes;  ///< Of a sample.
    bool takes_split_outputs;
    bool is_per_token = false;
  };

  static constexpr Index input = 0;

  explicit Graph(const Shape& sample);
  Graph(const Graph& other);
  Graph(Graph&& other) noexcept;
  Graph& operator=(Graph other) noexcept;
  ~Graph();

  void add(LayerInfo layer, StageMaker make_stage);
  /// Makes that layer's value the output, or with -1 the input. Throws if a layer is of no use.
  void end_with(Index layer);
  void set_loss(const Loss& loss) { loss_ = loss; }
  /// Freezes parameters, and exempts them from decay. A pattern that fits none is likely a typo.
  void apply(const ParameterOptions& options);

  /// What each node is, as plans see it.
  std::span<const LayerInfo> layers() const { return layers_; }
  std::span<const Node> nodes() const { return nodes_; }
  std::span<const Value> values() const { return values_; }
  std::span<const Parameter> parameters() const { return parameters_; }
  const std::optional<Loss>& loss() const { return loss_; }
  Index output() const { return output_; }
  const Shape& input_shape() const { return values_[input].shape; }
  const Shape& output_shape() const { return values_[output_].shape; }

  /// Without running statistics and what is frozen.
  Index parameter_count() const;
  /// Of the forward pass of one sample.
  Index flops() const;
  /// A table of the layers, with their shapes, parameters and FLOPs.
  std::string summary() const;

 private:
  void tie(LayerInfo& layer, Parameter& weight);
  void require_distinct_names() const;

  std::vector<LayerInfo> layers_;
  std::vector<Node> nodes_;
  std::vector<Value> values_;
  std::vector<Parameter> parameters_;
  std::optional<Loss> loss_;
  Index output_ = input;
};

}  // namespace dlpar::detail

#ifndef DLPAR_COMPILED
#include <dlpar/graph/graph_impl.hpp>
#endif
