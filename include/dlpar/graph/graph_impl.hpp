#pragma once

#include <algorithm>
#include <map>
#include <utility>

#include <dlpar/core/text_table.hpp>
#include <dlpar/graph/graph.hpp>
#include <dlpar/graph/parameter_patterns.hpp>

namespace dlpar::detail {

DLPAR_INLINE Graph::Graph(const Shape& sample) : values_(1, Value{sample}) {}
DLPAR_INLINE Graph::Graph(const Graph& other) = default;
DLPAR_INLINE Graph::Graph(Graph&& other) noexcept = default;
DLPAR_INLINE Graph::~Graph() = default;

DLPAR_INLINE Graph& Graph::operator=(Graph other) noexcept {
  layers_.swap(other.layers_);
  nodes_.swap(other.nodes_);
  values_.swap(other.values_);
  parameters_.swap(other.parameters_);
  loss_ = other.loss_;
  output_ = other.output_;
  return *this;
}

DLPAR_INLINE void Graph::add(LayerInfo layer, StageMaker make_stage) {
  const Index number = std::ssize(nodes_);
  Node node{std::vector(1, layer.source + 1), std::ssize(values_), {}, std::move(make_stage)};
  if (layer.other_source) node.inputs.push_back(*layer.other_source + 1);
  for (const Index read : node.inputs) values_[read].readers.push_back(number);

  if (layer.integer_inputs != 0) {
    if (layer.source >= 0)
      throw ShapeError(text(layer.title(), " takes integers, so it must read the network's input"));
    Index& bound = values_[input].integers;
    bound = bound == 0 ? layer.integer_inputs : std::min(bound, layer.integer_inputs);
  }

  node.parameters.begin = std::ssize(parameters_);
  for (const ParameterSpec& spec : layer.parameters) {
    if (spec.shape.rank() == 0)
      throw ShapeError(text(layer.name, "'s parameter ", spec.name, " needs a first axis"));
    parameters_.push_back({layer.name_of(spec), spec, number});
  }
  node.parameters.end = std::ssize(parameters_);

  values_.push_back({layer.output});
  nodes_.push_back(std::move(node));
  layers_.push_back(std::move(layer));
}

DLPAR_INLINE void Graph::end_with(Index layer) {
  output_ = layer + 1;
  for (std::size_t i = 0; i < nodes_.size(); ++i) {
    // It would never get a gradient.
    if (nodes_[i].output != output_ && values_[nodes_[i].output].readers.empty())
      throw ShapeError(text("nothing uses the output of ", layers_[i].title()));
  }
  require_distinct_names();
}

DLPAR_INLINE void Graph::require_distinct_names() const {
  std::map<std::string, Index> uses;
  for (const LayerInfo& layer : layers_) {
    if (!layer.parameters.empty() && ++uses[layer.path] > 1)
      throw ShapeError(text("two layers with parameters are called ", layer.path));
  }
}

DLPAR_INLINE void Graph::apply(const ParameterOptions& options) {
  for (Index p = 0; p < std::ssize(parameters_); ++p) {
    Parameter& parameter = parameters_[p];
    parameter.decays = (options.decays_biases || parameter.spec.shape.rank() > 1) &&
                       !is_picked(options.without_decay, parameter.name);
    if (!is_picked(options.frozen, parameter.name)) continue;
    const Index place = p - nodes_[parameter.node].parameters.begin;
    parameter.spec.change = layers_[parameter.node].parameters[place].change = Change::never;
  }
  for (const auto* patterns : {&options.frozen, &options.without_decay}) {
    for (const std::string& pattern : *patterns) {
      bool is_used = pattern == "*";
      for (const Parameter& parameter : parameters_)
        is_used = is_used || fits(without_negation(pattern), parameter.name);
      if (is_used) continue;
      throw Error(text("no parameter fits the pattern ", pattern,
                       parameters_.empty() ? ""
                                           : text("; they go from ", parameters_.front().name,
                                                  " to ", parameters_.back().name)));
    }
  }
}

inline Index trained_elements(const LayerInfo& layer) {
  Index count = 0;
  for (const ParameterSpec& spec : layer.parameters)
    count += spec.change == Change::by_optimizer ? spec.shape.elements() : 0;
  return count;
}

DLPAR_INLINE Index Graph::parameter_count() const {
  Index count = 0;
  for (const LayerInfo& layer : layers_) count += trained_elements(layer);
  return count;
}

DLPAR_INLINE Index Graph::flops() const {
  Index sum = 0;
  for (const LayerInfo& layer : layers_) sum += layer.flops;
  return sum;
}

DLPAR_INLINE std::string Graph::summary() const {
  TextTable rows{{"layer", "kind", "output", "parameters", "FLOPs"},
                 {"", "Input", text(input_shape()), "0", "0"}};
  for (const LayerInfo& layer : layers_) {
    rows.push_back({layer.path, std::string(layer.name), text(layer.output),
                    text(trained_elements(layer)), text(layer.flops)});
  }
  rows.push_back({"total", "", "", text(parameter_count()), text(flops())});
  std::string table;
  for (const std::string& line : aligned(rows)) table += line + '\n';
  return table;
}

}  // namespace dlpar::detail
