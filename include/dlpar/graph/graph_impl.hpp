#pragma once

#include <algorithm>
#include <map>
#include <utility>

#include <dlpar/core/finite.hpp>
#include <dlpar/core/text_table.hpp>
#include <dlpar/graph/graph.hpp>
#include <dlpar/graph/parameter_patterns.hpp>

namespace dlpar::detail {

DLPAR_INLINE Graph::Graph(const Shape& sample)
    : values_(1, Value{sample, 0}), inputs_(1, Field{"", sample}), outputs_(inputs_) {}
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
  inputs_.swap(other.inputs_);
  outputs_.swap(other.outputs_);
  integers_.swap(other.integers_);
  return *this;
}

DLPAR_INLINE void Graph::add(LayerInfo layer, StageMaker make_stage) {
  const Index number = std::ssize(nodes_);
  Node node{std::vector(1, layer.source + 1), std::ssize(values_), {}, std::move(make_stage)};
  for (const Index other : layer.other_sources) node.inputs.push_back(other + 1);
  for (const Index read : node.inputs) values_[read].readers.push_back(number);

  if (layer.integer_inputs != 0) note_integers(layer);

  node.parameters.begin = std::ssize(parameters_);
  for (const ParameterSpec& spec : layer.parameters) {
    if (spec.shape.rank() == 0)
      throw ShapeError(text(layer.name, "'s parameter ", spec.name, " needs a first axis"));
    parameters_.push_back({layer.name_of(spec), spec, number});
  }
  node.parameters.end = std::ssize(parameters_);
  if (!layer.parameters.empty() && layer.parameters[0].is_tied)
    tie(layer, parameters_[node.parameters.begin]);

  if (layer.is_repeated) share(layer, node.parameters);

  const std::optional<Index> place = values_[node.inputs[0]].place_in_input;
  values_.push_back({layer.output});
  if (place && layer.first_of_slice) values_.back().place_in_input = *place + *layer.first_of_slice;
  nodes_.push_back(std::move(node));
  layers_.push_back(std::move(layer));
}

DLPAR_INLINE void Graph::note_integers(const LayerInfo& layer) {
  Value& read = values_[layer.source + 1];
  if (!read.place_in_input)
    throw ShapeError(text(
        layer.title(), " takes integers, so it must read the network's input, or a Slice of that"));
  read.is_integer = true;
  integers_.push_back(
      {{*read.place_in_input, *read.place_in_input + read.shape.elements()}, layer.integer_inputs});
}

DLPAR_INLINE Index Graph::vocabulary() const {
  Index bound = 0;
  for (const IntegerRun& run : integers_) {
    if (run.elements.size() == input_shape().elements() && (bound == 0 || run.bound < bound))
      bound = run.bound;
  }
  return bound;
}

DLPAR_INLINE void Graph::share(LayerInfo& layer, Range parameters) {
  const auto earlier = std::span(parameters_).first(parameters.begin);
  const auto first = std::find_if(earlier.begin(), earlier.end(), [&](const Parameter& other) {
    return other.name == parameters_[parameters.begin].name;
  });
  if (first == earlier.end() || layers_[first->node].name != layer.name ||
      nodes_[first->node].parameters.size() != parameters.size())
    throw ShapeError(
        text(layer.title(), " is shared, but the earlier part of that name has no such layer"));
  for (Index i = 0; i < parameters.size(); ++i) {
    const Parameter& owner = first[i];
    Parameter& own = parameters_[parameters.begin + i];
    if (layer.divisible == Divisible::table_rows)
      own.spec.role = layer.parameters[i].role = owner.spec.role;
    if (own.spec.shape != owner.spec.shape)
      throw ShapeError(text(own.name, " is shared, but is ", owner.spec.shape, " in one place and ",
                            own.spec.shape, " in another"));
    if (own.spec.role != owner.spec.role || own.spec.groups != owner.spec.groups ||
        own.spec.change != owner.spec.change)
      throw ShapeError(text(own.name,
                            " is shared between layers that differ in their settings, or of which "
                            "only one is on sequences"));
    own.owner = owner.owner.value_or(first - earlier.begin() + i);
    own.spec.is_tied = layer.parameters[i].is_tied = true;
  }
  layer.tied_layer = layer.tied_layer.value_or(first->node);
  layer.is_shared = layers_[first->node].is_shared = true;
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
    if (layers_[n].divisible != Divisible::table_rows || layers_[n].is_repeated) continue;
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
    for (Parameter& use : std::span(parameters_).first(&weight - parameters_.data())) {
      if (use.name == table.name)
        use.spec.role = layers_[use.node].parameters[0].role = weight.spec.role;
    }
    weight.owner = nodes_[n].parameters.begin;
    layer.tied_layer = n;
    return;
  }
  throw ShapeError(text(layer.title(), " is tied to \"", layer.tied_weight,
                        "\", which is not the weight of an earlier Embedding", tables));
}

DLPAR_INLINE void Graph::end_with(Index layer, const Circuit& circuit) {
  output_ = layer + 1;
  if (!circuit.inputs.empty() && circuit.packed_inputs.layer < 0) inputs_ = circuit.inputs;
  outputs_ = circuit.outputs;
  if (outputs_.empty() || circuit.packed_outputs != layer) forget_output_names();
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
    if (!layer.parameters.empty() && !layer.is_repeated &&
        ++uses[layer.name_of(layer.parameters[0])] > 1)
      throw ShapeError(text("two layers with parameters are called ", layer.path,
                            "; for the same weights in both, use Shared"));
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
    for (const auto& [pattern, factor] : options.lr_factors) {
      if (is_picked({&pattern, 1}, own)) parameter.lr_factor = factor;
    }
    if (!is_picked(options.frozen, own)) continue;
    const Index place = p - nodes_[parameter.node].parameters.begin;
    parameter.spec.change = layers_[parameter.node].parameters[place].change = Change::never;
  }
  std::vector<std::string> rated;
  for (const auto& [pattern, factor] : options.lr_factors) {
    if (pattern.starts_with('!'))
      throw Error(text("lr_factors has no use for the ! of ", pattern,
                       "; the last pattern that fits decides"));
    if (!is_finite(factor) || factor < 0)
      throw Error(text("the lr_factor of ", pattern, " cannot be ", factor));
    rated.push_back(pattern);
  }
  for (const auto* patterns : {&options.frozen, &options.without_decay, &std::as_const(rated)}) {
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
