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
  for (const Index other : layer.other_sources) node.inputs.push_back(other + 1);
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
  if (!layer.parameters.empty() && layer.parameters[0].is_tied)
    tie(layer, parameters_[node.parameters.begin]);

  values_.push_back({layer.output});
  nodes_.push_back(std::move(node));
  layers_.push_back(std::move(layer));
}

/// Whether `name` stands for the parameter `whole` in one of the blocks around a layer.
inline bool is_named_from(std::string_view layer, std::string_view whole, std::string_view name) {
  if (!whole.ends_with(name)) return false;
  const std::string_view block = whole.substr(0, whole.size() - name.size());
  return block.empty() || (block.ends_with('.') && layer.starts_with(block));
}

DLPAR_INLINE void Graph::tie(LayerInfo& layer, Parameter& weight) {
  std::string tables;
  for (Index n = std::ssize(layers_) - 1; n >= 0; --n) {
    if (layers_[n].divisible != Divisible::table_rows) continue;
    Parameter& table = parameters_[nodes_[n].parameters.begin];
    tables += (tables.empty() ? "; there is " : ", ") + table.name;
    if (!is_named_from(layer.path, table.name, layer.tied_weight)) continue;
    if (table.spec.shape != weight.spec.shape) {
      throw ShapeError(text(layer.title(), " needs a weight of ", weight.spec.shape, ", but ",
                            table.name, " is ", table.spec.shape));
    }
    if (table.spec.role != ParameterRole::plain && table.spec.role != weight.spec.role)
      throw ShapeError(text(table.name, " cannot be tied both on sequences and on flat samples"));
    // A table is read in any layout, and a product only in its own.
    table.spec.role = layers_[n].parameters[0].role = weight.spec.role;
    weight.owner = nodes_[n].parameters.begin;
    layer.tied_layer = n;
    return;
  }
  throw ShapeError(text(layer.title(), " is tied to \"", layer.tied_weight,
                        "\", which is not the weight of an earlier Embedding", tables));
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
    if (!layer.parameters.empty() && ++uses[layer.name_of(layer.parameters[0])] > 1)
      throw ShapeError(text("two layers with parameters are called ", layer.path));
  }
}

DLPAR_INLINE void Graph::apply(const ParameterOptions& options) {
  std::vector<std::vector<std::string_view>> names(parameters_.size());
  for (Index p = 0; p < std::ssize(parameters_); ++p)
    names[parameters_[p].owner.value_or(p)].push_back(parameters_[p].name);
  for (Index p = 0; p < std::ssize(parameters_); ++p) {
    Parameter& parameter = parameters_[p];
    const std::vector<std::string_view>& own = names[parameter.owner.value_or(p)];
    parameter.decays = (options.decays_biases || parameter.spec.shape.rank() > 1) &&
                       !is_picked(options.without_decay, own);
    if (!is_picked(options.frozen, own)) continue;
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
    count += spec.change == Change::by_optimizer && !spec.is_tied ? spec.shape.elements() : 0;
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
