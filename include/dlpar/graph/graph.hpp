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
    /// If it is a run of the input's elements, the place of its first.
    std::optional<Index> place_in_input = std::nullopt;
    bool is_integer = false;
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
    double lr_factor = 1;
    /// The parameter whose values it is, if it is tied. It then has none of its own.
    std::optional<Index> owner = std::nullopt;
  };

  /// The node that ends the graph in training, and compares its output with the targets.
  struct Loss {
    Index target_bytes;  ///< Of a sample.
    bool takes_split_outputs;
    Index positions = 0;  ///< The tokens or pixels of a sample, if each has a loss.
    Index totals = 0;     ///< Sums over the batch's targets that it must know first.
    Index scratch = 0;    ///< For each sample or position.
  };

  static constexpr Index input = 0;

  explicit Graph(const Shape& sample);
  Graph(const Graph& other);
  Graph(Graph&& other) noexcept;
  Graph& operator=(Graph other) noexcept;
  ~Graph();

  void add(LayerInfo layer, StageMaker make_stage);
  /// Makes that layer's value the output, or with -1 the input. Throws if a layer is of no use.
  void end_with(Index layer, const Circuit& circuit);
  void set_loss(const Loss& loss) { loss_ = loss; }
  /// They are then one flat output.
  void forget_output_names() { outputs_.assign(1, {"", output_shape()}); }
  /// A pattern that fits no parameter is likely a typo, and is refused.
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
  /// The parts of those two. There is at least one of each.
  const std::vector<Field>& inputs() const { return inputs_; }
  const std::vector<Field>& outputs() const { return outputs_; }
  std::span<const IntegerRun> integer_inputs() const { return integers_; }
  /// If all of the input is whole numbers, their bound; and else 0.
  Index vocabulary() const;

  /// Without running statistics and what is frozen.
  Index parameter_count() const;
  /// Of the forward pass of one sample.
  Index flops() const;
  /// A table of the layers, with their shapes, parameters and FLOPs.
  std::string summary() const;

 private:
  void note_integers(const LayerInfo& layer);
  void share(LayerInfo& layer, Range parameters);
  void tie(LayerInfo& layer, Parameter& weight);
  void require_distinct_names() const;

  std::vector<LayerInfo> layers_;
  std::vector<Node> nodes_;
  std::vector<Value> values_;
  std::vector<Parameter> parameters_;
  std::optional<Loss> loss_;
  Index output_ = input;
  std::vector<Field> inputs_;
  std::vector<Field> outputs_;
  std::vector<IntegerRun> integers_;
};

}  // namespace dlpar::detail

#ifndef DLPAR_COMPILED
#include <dlpar/graph/graph_impl.hpp>
#endif
