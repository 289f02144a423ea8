// Decides how the tensor group holds each value, and inserts a redistribution wherever one layer
// leaves a value otherwise than the next needs it; and likewise a conversion to or from bfloat16.
#pragma once

#include <algorithm>
#include <array>
#include <map>
#include <span>
#include <utility>
#include <vector>

#include <dlpar/plan/fuse.hpp>
#include <dlpar/plan/sharded_graph.hpp>

namespace dlpar::detail {

class ValueSharder {
  using Kind = ShardedGraph::Node::Kind;
  using enum Distribution;

 public:
  ValueSharder(const Graph& graph, ShardedGraph& sharded)
      : graph_(graph),
        sharded_(sharded),
        counterparts_(graph.values().size()),
        units_(graph.layers().size()) {}

  void run(std::span<const FusedLayers> groups) {
    const Mesh& mesh = sharded_.strategy.mesh;
    sharded_.values.push_back(
        {{batch_sharded, graph_.input_shape(), 1, mesh.tensor_rank(), mesh.tensor_size}});
    counterparts_[Graph::input] = reorder(Kind::to_channels_last, 0);
    for (const FusedLayers& fused : groups) add_layers(fused);
    add_ending(convert(counterparts_[graph_.output()], false));
  }

 private:
  Shard shard_of(Index value) const { return sharded_.values[value].shard; }

  /// Returns its output.
  Index append(Kind kind, const char* name, Index input, const Shard& output) {
    sharded_.nodes.push_back({kind, std::vector(1, input), std::ssize(sharded_.values), name});
    sharded_.values.push_back({output});
    return sharded_.nodes.back().output;
  }

  Index reorder(Kind order, Index value) {
    const Shard held = shard_of(value);
    const bool differs = held.sample.rank() == 3 && held.sample[0] > 1 && held.pixels() > 1;
    return differs ? append(order, "reorder", value, held) : value;
  }

  /// Layers that need it share it.
  Index convert(Index value, bool to_narrow) {
    if (sharded_.values[value].is_narrow == to_narrow) return value;
    const auto [known, is_new] = conversions_.try_emplace(value);
    if (is_new)
      known->second = append(Kind::convert, to_narrow ? "narrow" : "widen", value, shard_of(value));
    sharded_.values[known->second].is_narrow = to_narrow;
    return known->second;
  }

  /// Convolutions are narrow, and so is what can follow them without a conversion.
  bool is_narrow(const LayerInfo& first, Index input) const {
    return sharded_.strategy.circumstances.computes_in_bfloat16 && first.takes_bfloat16 &&
           (first.convolution || sharded_.values[input].is_narrow);
  }

  /// Layers that need the same move share it.
  Index move(Index value, Distribution wanted, Index unit = 1) {
    const Shard held = shard_of(value);
    if (held.members == 1 || (held.is(wanted) && held.unit == unit)) return value;
    value = convert(value, false);
    if (held.is(partial) && wanted == replicated) value = move(value, feature_sharded);
    const auto [known, is_new] = moves_.try_emplace({value, static_cast<Index>(wanted), unit});
    if (is_new)
      known->second = append(Kind::redistribute, "redistribute", value, held.as(wanted, unit));
    return known->second;
  }

  /// In whatever units they already are.
  Index move_to_features(Index value) { return move(value, feature_sharded, shard_of(value).unit); }

  /// A layer that is repeated is split as it was the first time.
  Index first_use_of(Index number) const {
    const LayerInfo& layer = graph_.layers()[number];
    return layer.tied_weight.empty() ? layer.tied_layer.value_or(number) : number;
  }

  Index move_to_features(Index value, Index reader) {
    const Index first = first_use_of(reader);
    return first == reader ? move_to_features(value) : move(value, feature_sharded, units_[first]);
  }

  /// The network's input, which tells where the padding is, has no heads.
  Index move_to_heads(Index value, Index groups) {
    const Shape sample = shard_of(value).sample;
    return is_sequence(sample) ? move(value, feature_sharded, sample[1] / groups)
                               : move(value, replicated);
  }

  /// The outputs of a layer that must stay together, for heads that read them.
  Index unit_of(Index number) const {
    number = first_use_of(number);
    const Graph::Value& output = graph_.values()[graph_.nodes()[number].output];
    const Index groups =
        output.readers.empty() ? 0 : graph_.layers()[output.readers[0]].head_groups;
    return groups > 0 ? features_of(output.shape) / groups : 1;
  }

  /// Moves `value` to where a layer needs it, and returns how the layer's output will be held.
  Shard feed(Index& value, Index number) {
    const LayerInfo& layer = graph_.layers()[number];
    const Placement placement = sharded_.strategy.arrangement.placements[number];
    const Index inputs = features_of(layer.input);
    const Index outputs = features_of(layer.output);
    if (placement == Placement::by_samples || shard_of(value).members == 1)
      return shard_of(value = move(value, batch_sharded));
    if (placement == Placement::by_tokens) return shard_of(value = move(value, token_sharded));
    if (layer.divisible == Divisible::table_rows)
      return shard_of(value = move(value, replicated)).as(partial);
    if (placement == Placement::by_inputs)
      return shard_of(value = move_to_features(value, number)).as(partial);
    if (layer.divisible == Divisible::channelwise) {
      const Shard held = shard_of(value = move_to_features(value, number));
      return held.as(feature_sharded, held.unit * (outputs / inputs));
    }
    const Index groups = std::max(layer.groups(), layer.head_groups);
    if (groups == 1 && layer.head_groups == 0)
      return shard_of(value = move(value, replicated)).as(feature_sharded, unit_of(number));
    value = move(value, feature_sharded, inputs / groups);
    return shard_of(value).as(feature_sharded, outputs / groups);
  }

  /// That this member has of a split layer's parameters.
  static Range rows_of(const LayerInfo& layer, const Shard& output) {
    if (layer.divisible == Divisible::table_rows) {
      const Index rows = layer.parameters[0].shape[0];
      return output.is(partial) ? Partition{rows, output.members}[output.member] : Range{0, rows};
    }
    return (output.is(partial) ? output.as(feature_sharded) : output).features();
  }

  bool can_keep_signs(const FusedLayers& fused) const {
    constexpr Index flops_that_hide_it = 1000;  // for each output
    const LayerInfo& first = graph_.layers()[fused.front().layers.begin];
    const Epilogue& epilogue = fused.back().epilogue;
    return epilogue.relu && !epilogue.at_most_6 &&
           first.flops >= flops_that_hide_it * first.output.elements();
  }

  void add_layers(const FusedLayers& fused) {
    const Strategy& strategy = sharded_.strategy;
    const Range layers{fused.front().layers.begin, fused.back().layers.end};
    const Index first = layers.begin;
    const Graph::Node& node = graph_.nodes()[first];
    const Graph::Node& last = graph_.nodes()[layers.end - 1];
    if (strategy.takes_passes && first == strategy.first_in_passes) {
      Index& source = counterparts_[node.inputs[0]];
      source = convert(source, false);
      sharded_.hand_over = std::ssize(sharded_.nodes);
      source = append(Kind::hand_over, "hand over", source, shard_of(source).as(replicated));
    }

    std::vector<Index> inputs = node.inputs;
    for (Index later = first + 1; later < layers.end; ++later) {
      for (const Index input : graph_.nodes()[later].inputs) {
        if (input != graph_.nodes()[later - 1].output) inputs.push_back(input);
      }
    }
    for (Index& input : inputs) input = counterparts_[input];
    const LayerInfo& layer = graph_.layers()[first];
    Shard output = feed(inputs[0], first);
    output.sample = graph_.values()[last.output].shape;
    units_[first] = shard_of(inputs[0]).unit;
    std::fill(units_.begin() + first + 1, units_.begin() + layers.end, output.unit);
    const Shard beside = layer.joins() ? shard_of(inputs[0]) : output;
    const bool splits_heads = layer.head_groups > 0 && output.is(feature_sharded);
    for (Index& other : std::span(inputs).subspan(1))
      other = splits_heads ? move_to_heads(other, layer.head_groups)
                           : move(other, beside.distribution, beside.unit);

    const bool narrow = is_narrow(layer, inputs[0]);
    for (Index& input : inputs) input = convert(input, narrow);
    counterparts_[last.output] = std::ssize(sharded_.values);
    sharded_.nodes.push_back({Kind::layers,
                              std::move(inputs),
                              std::ssize(sharded_.values),
                              layer.title(),
                              layers,
                              fused,
                              {node.parameters.begin, last.parameters.end},
                              rows_of(layer, output),
                              can_keep_signs(fused)});
    sharded_.values.push_back({output, narrow});
  }

  void add_ending(Index value) {
    const bool has_positions = sharded_.loss.positions > 0;
    const Shard held = shard_of(value);
    const bool splits_loss = sharded_.loss.takes_split_outputs && !held.has_some_rows() &&
                             (held.sample.rank() == 1 || has_positions);
    if (splits_loss) value = move_to_features(value);
    const Index gathered = reorder(Kind::to_logical, move(value, batch_sharded));
    const bool stays = splits_loss || (has_positions && held.has_some_rows());
    sharded_.before_loss = stays ? value : gathered;
    // Under GPipe no backward pass may begin so early.
    const Strategy& strategy = sharded_.strategy;
    if (!has_positions || !is_sequence(held.sample) || sharded_.before_loss == 0 ||
        strategy.in_flight(strategy.mesh.segments - 1, 2) > 1)
      return;
    const Range last = sharded_.nodes[sharded_.before_loss - 1].layers;
    sharded_.streams_logits =
        last.size() == 1 && graph_.layers()[last.begin].fusion == Fusion::product;
  }

  const Graph& graph_;
  ShardedGraph& sharded_;
  std::vector<Index> counterparts_;              // for each of the graph's values, its sharded one
  std::map<std::array<Index, 3>, Index> moves_;  // from a value, a distribution and a unit
  std::map<Index, Index> conversions_;
  std::vector<Index> units_;  // for each layer, of its input
};

}  // namespace dlpar::detail
