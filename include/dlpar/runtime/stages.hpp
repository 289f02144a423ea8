// The stages of one rank's layers, and the instructions that compute.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include <dlpar/comm/collectives/automatic.hpp>
#include <dlpar/runtime/fused_stage.hpp>
#include <dlpar/runtime/updater.hpp>

namespace dlpar::detail {

class Stages {
  using Node = ShardedGraph::Node;

 public:
  /// It borrows all that it is given, and only reads weights, but for running statistics.
  Stages(const Graph& graph, const ShardedGraph& sharded, const ParameterStore& store,
         const Lanes& lanes)
      : graph_(graph),
        sharded_(sharded),
        store_(store),
        lanes_(lanes),
        slots_(sharded.nodes.size()) {
    for (std::size_t n = 0; n < slots_.size(); ++n) {
      if (sharded.has_stage(sharded.nodes[n])) slots_[n].push_back({make_stage(sharded.nodes[n])});
    }
  }

  Needs prepare(Index node, const Workload& workload) {
    return slots_[node][0].prepare(for_stages(workload));
  }

  /// A user's stage may keep in itself what its backward pass needs, so it has one pass at a time.
  void make_enough_for(const Program& program) {
    for (const Instruction& instruction : program.instructions) {
      if (instruction.operation != Operation::compute || program.purpose != Purpose::train)
        continue;
      const Node& node = sharded_.nodes[instruction.subject];
      std::vector<Slot>& slots = slots_[instruction.subject];
      if (slots.empty() || graph_.layers()[node.layers.begin].fusion != Fusion::none) continue;
      while (std::ssize(slots) <= instruction.stage) slots.push_back({make_stage(node)});
    }
  }

  /// `updater` may be null in a forward pass.
  void compute(const Instruction& instruction, const Arena& arena, Random random,
               Updater* updater) {
    const Node& node = sharded_.nodes[instruction.subject];
    std::vector<Slot>& slots = slots_[instruction.subject];
    Slot* const slot = slots.empty() ? nullptr : &slots[instruction.stage % slots.size()];
    AnyPass pass{for_stages(instruction.workload), random};
    for (const Operand& operand : arena.operands_of(instruction)) {
      const Index parameter = operand.slot - node.parameters.begin;
      if (Buffer* const place = place_in(pass, operand)) {
        *place = arena[operand];
        if (operand.access == Access::add) pass.accumulates = true;
      } else if (slot != nullptr && operand.role == Role::weights) {
        slot->stage->direct_weights(parameter, arena[operand]);
      } else if (slot != nullptr) {
        const bool is_whole = operand.role == Role::gradient;
        slot->stage->direct_gradient(parameter,
                                     {arena[is_whole ? operand : Operand{}],
                                      is_whole ? nullptr : &updater->sink(operand, arena[operand]),
                                      operand.access == Access::add});
      }
    }
    if (node.kind == Node::Kind::convert) return convert(node, pass, instruction.is_backward);
    if (node.kind != Node::Kind::layers) return reorder(node, pass, instruction.is_backward);
    if (slot == nullptr) return lanes_.main.zero(pass.input_gradients[0]);
    if (is_left_out(node))
      return instruction.is_backward
                 ? lanes_.main.copy(pass.input_gradients[0], pass.output_gradient)
                 : lanes_.main.copy(pass.output, pass.inputs[0]);
    slot->prepare(pass.workload);
    instruction.is_backward ? slot->stage->backward(pass) : slot->stage->forward(pass);
    for (const Operand& operand : arena.operands_of(instruction)) {
      if (operand.role != Role::weights) continue;
      slot->stage->direct_weights(operand.slot - node.parameters.begin, store_.whole(operand.slot));
    }
  }

 private:
  struct Slot {
    /// Readies the stage, unless it is ready.
    Needs prepare(const Workload& wanted) {
      if (workload == wanted) return needs;
      workload.reset();
      needs = stage->prepare(wanted);
      workload = wanted;
      return needs;
    }

    std::unique_ptr<AnyStage> stage;
    std::optional<Workload> workload = std::nullopt;
    Needs needs = {};
  };

  /// A user's layer for training may go by the workload's mode alone.
  bool is_left_out(const Node& node) const {
    const LayerInfo& layer = graph_.layers()[node.layers.begin];
    return sharded_.is_deterministic && layer.acts_only_in_training &&
           layer.fusion == Fusion::none && node.layers.size() == 1 && !layer.joins();
  }

  Workload for_stages(Workload workload) const {
    workload.is_deterministic = sharded_.is_deterministic;
    return workload;
  }

  std::unique_ptr<AnyStage> make_stage(const Node& node) const {
    std::vector<FusedStage::Member> members;
    const Axis axis = sharded_.statistics_axis(node);
    const bool is_narrow = sharded_.values[node.output].is_narrow;
    bool passes_gradient = sharded_.values[node.inputs[0]].needs_gradient;
    for (const LayerWithEpilogue& fused : node.fused) {
      const Index number = fused.layers.begin;
      const LayerInfo& layer = graph_.layers()[number];
      const Range own = graph_.nodes()[number].parameters;
      bool runs_backward = passes_gradient;
      const std::size_t others = fused.epilogue.adds ? 1 : layer.other_sources.size();
      for (const Index other : std::span(node.inputs).subspan(1, others))
        runs_backward = runs_backward || sharded_.values[other].needs_gradient;
      std::vector<ParameterSpec> specs = layer.parameters;
      std::vector<Buffer> weights;
      for (Index p = own.begin; p < own.end; ++p) {
        weights.push_back(store_.whole(p));
        runs_backward =
            runs_backward || sharded_.parameters[sharded_.parameters[p].owner].is_trained;
      }
      if (fused.is_folded) {  // Its bias is where the norm's was.
        specs = {specs[0], graph_.parameters()[own.end + 1].spec};
        weights = {weights[0], store_.array(own.end + 1)};
      }
      const Shard& input = members.empty() ? sharded_.input_of(node) : sharded_.output_of(node);
      members.push_back(
          {graph_.nodes()[number].make_stage(
               {lanes_.main, layer.name, layer.input, seen_by(layer, layer.input, input.features()),
                seen_by(layer, layer.output, node.rows), specs, weights, fused.epilogue,
                sharded_.is_split_by_inputs(node), summation(axis),
                sharded_.strategy.mesh.along(axis).count == 1, is_narrow}),
           number,
           {own.begin - node.parameters.begin, own.end - node.parameters.begin},
           layer.fusion == Fusion::rows,
           others > 0,
           passes_gradient,
           runs_backward});
      passes_gradient = runs_backward;
    }
    const Shard& output = sharded_.output_of(node);
    const Index rows = rows_in(output.sample);
    return std::make_unique<FusedStage>(std::move(members), rows,
                                        output.features().size() * output.pixels() / rows,
                                        lanes_.main.elements_at_once(), is_narrow);
  }

  /// A layer that knows nothing of sequences has them whole, and counts their first axis.
  static Range seen_by(const LayerInfo& layer, const Shape& sample, Range features) {
    return is_sequence(sample) && layer.token_use == TokenUse::unknown ? Range{0, sample[0]}
                                                                       : features;
  }

  /// It is exact whatever the plan's policy does.
  std::function<void(const Buffer&)> summation(Axis axis) const {
    if (sharded_.strategy.mesh.along(axis).count == 1) return [](const Buffer& /*values*/) {};
    return [lanes = lanes_, axis](const Buffer& values) {
      lanes.trace->record(Lane::main, {Activity::communication, "sum statistics"}, [&] {
        Automatic::execute(lanes.group(axis), AllReduce{values, lanes.main.sum()});
      });
    };
  }

  /// Null for a parameter or its gradient.
  static Buffer* place_in(AnyPass& pass, const Operand& operand) {
    switch (operand.role) {
      case Role::input:
        return &pass.inputs.at(operand.slot);
      case Role::input_gradient:
        return &pass.input_gradients.at(operand.slot);
      case Role::output:
        return &pass.output;
      case Role::output_gradient:
        return &pass.output_gradient;
      case Role::saved:
        return &pass.saved;
      case Role::scratch:
        return &pass.scratch;
      case Role::places:
        return &pass.places;
      default:
        return nullptr;
    }
  }

  void convert(const Node& node, const AnyPass& pass, bool is_backward) {
    const Buffer& from = is_backward ? pass.output_gradient : pass.inputs[0];
    const Buffer& to = is_backward ? pass.input_gradients[0] : pass.output;
    if (sharded_.values[node.output].is_narrow != is_backward)
      return lanes_.main.encode(Encoding::bfloat16, from, to);
    lanes_.main.decode(Encoding::bfloat16, from, to);
  }

  void reorder(const Node& node, const AnyPass& pass, bool is_backward) {
    const Shard& shard = sharded_.input_of(node);
    const bool has_pixels_first = (node.kind == Node::Kind::to_logical) != is_backward;
    const Index rows = has_pixels_first ? shard.pixels() : shard.sample[0];
    lanes_.main.transpose(pass.workload.samples, rows, shard.sample.elements() / rows,
                          is_backward ? pass.output_gradient : pass.inputs[0],
                          is_backward ? pass.input_gradients[0] : pass.output);
  }

  const Graph& graph_;
  const ShardedGraph& sharded_;
  const ParameterStore& store_;
  Lanes lanes_;
  std::vector<std::vector<Slot>> slots_;  // for each node
};

}  // namespace dlpar::detail
