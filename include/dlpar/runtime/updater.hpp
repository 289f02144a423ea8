// Carries out the instructions that take gradients to new weights.
#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <vector>

#include <dlpar/runtime/arena.hpp>
#include <dlpar/runtime/exact_norm_meter.hpp>
#include <dlpar/runtime/lanes.hpp>
#include <dlpar/runtime/norm_meter.hpp>
#include <dlpar/runtime/offload.hpp>
#include <dlpar/runtime/parameter_store.hpp>
#include <dlpar/runtime/sync/choice.hpp>

namespace dlpar::detail {

class Updater {
 public:
  /// Collective. It borrows all that it is given.
  Updater(const Graph& graph, const ShardedGraph& sharded, const ParameterStore& store,
          const Lanes& lanes, const AnyOptimizer& optimizer, std::optional<double> clip_norm)
      : sharded_(sharded),
        lanes_(lanes),
        optimizer_(optimizer),
        offload_(optimizer),
        clip_norm_(clip_norm),
        targets_(sharded.parameters.size()) {
    for (const ShardedGraph::Bucket& bucket : sharded.buckets) {
      std::vector<Replica>& replicas = replicas_on(bucket.replicas);
      first_replicas_.push_back(std::ssize(replicas));
      for (const Index p : bucket.parameters) {
        Replica replica{sharded.parameters[p].size,          store.shape(p).rank() == 1,
                        graph.parameters()[p].decays,        graph.parameters()[p].lr_factor,
                        sharded.parameters[p].is_gathered,   store.array(p),
                        store.served_part(p, store.array(p))};
        for (int state = 0; state < store.states(); ++state)
          replica.states.at(state) = store.array(p, state);
        replicas.push_back(replica);
        targets_[p].aim(*this, replica, bucket.cadence);
      }
    }
    const Strategy& strategy = sharded.strategy;
    for (const Axis axis : {Axis::segment, Axis::replica}) {
      syncs_.at(place_of(axis)) =
          make_sync(strategy.sync_on(axis),
                    {lanes.group(axis), strategy.communicator, *lanes.background, optimizer});
    }
  }

  Updater(const Updater&) = delete;
  Updater& operator=(const Updater&) = delete;
  ~Updater() = default;

  /// Of the last step and before clipping, if it was measured.
  std::optional<double> gradient_norm() const { return norm_; }
  Index updates(Cadence cadence) const { return scalars_.at(static_cast<int>(cadence)).step; }

  void resume(Index steps, Index pass_updates) {
    scalars_ = {UpdateScalars{steps}, UpdateScalars{std::max(steps, pass_updates)}};
    syncs_[0]->resume(steps);
  }

  /// Collective: makes the replicas equal, after steps that leave them different.
  void settle() { syncs_[0]->settle({lanes_.group(Axis::segment), lanes_.main}, replicas_[0]); }

  void begin(const Instruction& instruction, double lr_factor, Index batch) {
    UpdateScalars& scalars = scalars_.at(instruction.subject);
    scalars = {scalars.step + 1, lr_factor};
    if (instruction.subject == static_cast<Index>(Cadence::each_step)) return;
    // The loss is a mean over the step's batch; this makes it one over the pass.
    const VariableBatch variable =
        sharded_.strategy.arrangement.variable_batch.value_or(VariableBatch{});
    const double share =
        static_cast<double>(instruction.workload.total) / static_cast<double>(batch);
    scalars = {scalars.step, lr_factor * variable.lr_factor.value_or(share), 1 / share,
               variable.decay_factor};
  }

  /// For an operand whose role is `sum` or `streamed`.
  AnyGradientSink& sink(const Operand& operand, const Buffer& earlier_terms) {
    Target& target = targets_[sharded_.parameters[operand.slot].owner];
    target.sum = earlier_terms;
    target.applies = operand.role == Role::streamed;
    return target;
  }

  void update(const Instruction& instruction, const Arena& arena) {
    targets_[instruction.subject].update(lanes_.backend(instruction.lane), 0,
                                         arena.find(instruction, Role::gradient));
  }

  /// A push or a pull.
  void exchange(const Instruction& instruction, const Arena& arena) {
    const Axis axis = sharded_.buckets[instruction.subject].replicas.value_or(Axis::segment);
    const SyncStep step{lanes_.group(axis, instruction.lane), lanes_.backend(instruction.lane)};
    const ReplicaBucket bucket = bind(instruction.subject, arena.find(instruction, Role::gradient));
    GradientSync& sync = *syncs_.at(place_of(axis));
    instruction.operation == Operation::push ? sync.push(step, bucket) : sync.pull(step, bucket);
  }

  /// Its inputs are this worker's sums, and its outputs the served part of each worker's.
  void push_sums(const Instruction& instruction, const Arena& arena) const {
    Group& group = lanes_.group(Axis::segment, instruction.lane);
    const Servers servers(group, sharded_.strategy.mesh.servers);
    const std::span<const Operand> operands = arena.operands_of(instruction);
    const auto part = [&](const Operand& sum, int server) {
      return arena[sum][servers.shard(sum.elements.size(), server)];
    };
    group.collective({.operation = "push", .policy = "the reproducible"}, [&] {
      auto own = operands.begin();
      for (const Operand& operand : operands) {
        for (int server = 0; server < servers.count && operand.role == Role::input; ++server) {
          if (server != servers.own) group.send(servers.first_rank + server, part(operand, server));
        }
        if (operand.role != Role::output) continue;
        operand.slot == group.rank()
            ? group.copy(arena[operand], part(*own++, servers.own))
            : group.receive(static_cast<int>(operand.slot), arena[operand]);
      }
    });
  }

  /// All copies then get the same update, and so stay equal.
  void sum_copies(const Instruction& instruction, const Arena& arena) {
    const FlushSubnormals flush;  // As when one segment adds the same terms.
    sharded_.strategy.communicator.execute(
        lanes_.groups->among(sharded_.parameters[instruction.subject].segments),
        AllReduce{arena.find(instruction, Role::gradient), lanes_.main.sum()});
  }

  void end_step(const Instruction& instruction, const Arena& arena) {
    for (const Operand& operand : arena.operands_of(instruction))
      bind(operand.slot, arena[operand]);
    syncs_[0]->end_step({lanes_.group(Axis::segment), lanes_.main, scalars_[0].lr_factor},
                        replicas_[0]);
  }

  /// And clips.
  void measure_norms(const Instruction& instruction, const Arena& arena) {
    const std::span<const Operand> gradients = arena.operands_of(instruction);
    parts_.clear();
    for (const Operand& gradient : gradients) {
      const Range own = counted_here(sharded_.parameters[gradient.slot]);
      const Buffer& weights = targets_[gradient.slot].replica.served_weights;
      parts_.push_back(weights[optimizer_.needs_norms ? own : Range{}]);
      parts_.push_back(arena[gradient][own]);
    }
    const bool of_step = instruction.subject == static_cast<Index>(Cadence::each_step);
    Group& group = lanes_.group(of_step ? Axis::world : Axis::workers);
    const std::span<const double> norms = sharded_.strategy.circumstances.reproducible
                                              ? exact_meter_.measure(group, parts_)
                                              : meter_.measure(lanes_.main, group, parts_);
    double norm = 0;
    for (std::size_t i = 0; i < gradients.size(); ++i) {
      targets_[gradients[i].slot].norms = {norms[2 * i], norms[2 * i + 1]};
      norm = std::hypot(norm, norms[2 * i + 1]);
    }
    double& scale = scalars_.at(instruction.subject).gradient_scale;
    norm *= scale;
    if (of_step) norm_ = norm;
    constexpr double as_in_pytorch = 1e-6;
    if (clip_norm_) scale *= std::min(*clip_norm_ / (norm + as_in_pytorch), 1.0);
  }

 private:
  /// What an update has in common for all its parameters.
  struct UpdateScalars {
    Index step = 0;
    double lr_factor = 1;
    double gradient_scale = 1;
    double decay_factor = 1;
  };

  /// A trained parameter.
  struct Target final : AnyGradientSink {
    void aim(Updater& owner, const Replica& own, Cadence cadence) {
      updater = &owner;
      replica = own;
      scalars = &owner.scalars_.at(static_cast<int>(cadence));
    }

    /// Updates the served elements from `offset` on, and spoils `gradient`.
    void update(AnyBackend& backend, Index offset, const Buffer& gradient) const {
      if (scalars->gradient_scale != 1) backend.scale(gradient, scalars->gradient_scale);
      const Range elements{offset, offset + gradient.count};
      AnyUpdate piece{replica.served_weights[elements],
                      gradient,
                      {},
                      scalars->lr_factor * replica.lr_factor,
                      scalars->step,
                      replica.is_bias,
                      replica.decays ? scalars->decay_factor : 0,
                      {norms.weights, norms.gradient * scalars->gradient_scale}};
      for (int i = 0; i < updater->optimizer_.state_count; ++i)
        piece.state.at(i) = replica.states.at(i)[elements];
      updater->optimizer_.host ? updater->offload_.update(backend, piece)
                               : updater->optimizer_.update(backend, piece);
    }

    void apply(Index offset, const Buffer& piece) override {
      AnyBackend& backend = updater->lanes_.main;
      if (!applies) return backend.add(sum[{offset, offset + piece.count}], piece);
      if (sum.count > 0) backend.add(piece, sum[{offset, offset + piece.count}]);
      update(backend, offset, piece);
    }

    Buffer worth_prefetching(int which) const override {
      return applies ? replica.states.at(which) : which == 0 ? sum : Buffer{};
    }

    Updater* updater = nullptr;
    Replica replica;
    const UpdateScalars* scalars = nullptr;
    Norms norms;
    Buffer sum;
    bool applies = false;
  };

  static int place_of(std::optional<Axis> axis) {
    return !axis ? 2 : axis == Axis::segment ? 0 : 1;
  }
  std::vector<Replica>& replicas_on(std::optional<Axis> axis) {
    return replicas_.at(place_of(axis));
  }

  /// Tells a bucket's replicas where their gradients are, unless `memory` is empty.
  ReplicaBucket bind(Index b, const Buffer& memory) {
    const ShardedGraph::Bucket& bucket = sharded_.buckets[b];
    const auto replicas = std::span(replicas_on(bucket.replicas))
                              .subspan(first_replicas_[b], bucket.parameters.size());
    for (std::size_t i = 0; i < replicas.size() && memory.count == bucket.size; ++i) {
      const ShardedGraph::Parameter& shard = sharded_.parameters[bucket.parameters[i]];
      const Index first_served = shard.offset + shard.served.begin - shard.summed.begin;
      replicas[i].gradient = memory[{shard.offset, shard.offset + shard.summed.size()}];
      replicas[i].served_gradient = memory[{first_served, first_served + shard.served.size()}];
    }
    return {replicas, memory};
  }

  /// Of its served elements. Replicas that all have the whole gradient divide the work, and of the
  /// segments that have a copy only the first does any.
  Range counted_here(const ShardedGraph::Parameter& shard) const {
    const Strategy& strategy = sharded_.strategy;
    if (shard.segments.front() != strategy.mesh.segment) return {};
    if (!shard.replicas || strategy.sync.shards_state) return {0, shard.served.size()};
    return Partition{
        shard.size,
        strategy.mesh.along(*shard.replicas).count}[strategy.mesh.rank_on(*shard.replicas)];
  }

  const ShardedGraph& sharded_;
  Lanes lanes_;
  const AnyOptimizer& optimizer_;
  Offload offload_;
  std::optional<double> clip_norm_;
  std::array<UpdateScalars, 2> scalars_;  // for each cadence
  std::vector<Target> targets_;           // for each parameter
  std::vector<Index> first_replicas_;     // for each bucket
  NormMeter meter_;
  ExactNormMeter exact_meter_;
  std::vector<Buffer> parts_;
  std::optional<double> norm_;
  // Along the segment, along the replica axis, and along none.
  std::array<std::vector<Replica>, 3> replicas_;
  std::array<std::unique_ptr<GradientSync>, 2> syncs_;  // last: a server's thread uses the replicas
};

}  // namespace dlpar::detail
