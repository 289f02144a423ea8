// The stages of one rank's layers, and the instructions that compute.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include <dlpar/comm/collectives/automatic.hpp>
#include <dlpar/runtime/updater.hpp>

namespace dlpar::detail {

class Stages {
  using Node = ShardedGraph::Node;

 public:
  /// It borrows all that it is given, and only reads weights, but for running statistics.
  Stages(const Graph& graph, const ShardedGraph& sharded, const ParameterStore& store,
         const Lanes& lanes)
      : sharded_(sharded), backend_(lanes.main), slots_(sharded.nodes.size()) {
    for (std::size_t n = 0; n < slots_.size(); ++n) {
      const Node& node = sharded.nodes[n];
      if (!sharded.has_stage(node)) continue;
      const LayerInfo& layer = graph.layers()[node.layers.begin];
      std::vector<Buffer> weights;
      for (Index p = node.parameters.begin; p < node.parameters.end; ++p)
        weights.push_back(store.array(p));
      slots_[n].stage = graph.nodes()[node.layers.begin].make_stage(
          {backend_, layer.name, layer.input, sharded.input_of(node).features(),
           sharded.rows_of(node), layer.parameters, weights, node.epilogue,
           sharded.is_split_by_inputs(node), summation(lanes, sharded.statistics_axis(node))});
    }
  }

  /// Readies a node's stage for a workload, unless it is ready.
  Needs prepare(Index node, const Workload& workload) {
    Slot& slot = slots_[node];
    if (slot.workload == workload) return slot.needs;
    slot.workload.reset();
    slot.needs = slot.stage->prepare(workload);
    slot.workload = workload;
    return slot.needs;
  }

  /// `updater` may be null in a forward pass.
  void compute(const Instruction& instruction, const Arena& arena, Random random,
               Updater* updater) {
    const Node& node = sharded_.nodes[instruction.subject];
    AnyStage* const stage = slots_[instruction.subject].stage.get();
    AnyPass pass{instruction.workload, random.fork(node.layers.begin)};
    for (const Operand& operand : arena.operands_of(instruction)) {
      if (Buffer* const place = place_in(pass, operand)) {
        *place = arena[operand];
      } else if (stage != nullptr) {
        const bool is_whole = operand.role == Role::gradient;
        stage->direct_gradient(operand.slot - node.parameters.begin,
                               arena[is_whole ? operand : Operand{}],
                               is_whole ? nullptr : &updater->sink(operand, arena[operand]));
      }
    }
    if (node.kind != Node::Kind::layers) return reorder(node, pass, instruction.is_backward);
    if (stage == nullptr) return backend_.zero(pass.input_gradients[0]);
    prepare(instruction.subject, pass.workload);
    instruction.is_backward ? stage->backward(pass) : stage->forward(pass);
  }

 private:
  struct Slot {
    std::unique_ptr<AnyStage> stage;
    std::optional<Workload> workload;
    Needs needs;
  };

  /// It is exact whatever the plan's policy does.
  std::function<void(const Buffer&)> summation(const Lanes& lanes, Axis axis) const {
    if (sharded_.strategy.mesh.along(axis).count == 1) return [](const Buffer& /*values*/) {};
    return [lanes, axis](const Buffer& values) {
      lanes.trace->record(Lane::main, {Activity::communication, "sum statistics"}, [&] {
        Automatic::execute(lanes.group(axis), AllReduce{values, lanes.main.sum()});
      });
    };
  }

  /// Null for a parameter's gradient.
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

  void reorder(const Node& node, const AnyPass& pass, bool is_backward) {
    const Shard& shard = sharded_.input_of(node);
    const bool has_pixels_first = (node.kind == Node::Kind::to_logical) != is_backward;
    const Index rows = has_pixels_first ? shard.pixels() : shard.sample[0];
    backend_.transpose(pass.workload.samples, rows, shard.sample.elements() / rows,
                       is_backward ? pass.output_gradient : pass.inputs[0],
                       is_backward ? pass.input_gradients[0] : pass.output);
  }

  const ShardedGraph& sharded_;
  AnyBackend& backend_;
  std::vector<Slot> slots_;  // for each node
};

}  // namespace dlpar::detail
