// What the first worker has to do in a step. No other has more samples or more channels.
#pragma once

#include <numeric>
#include <ranges>
#include <vector>

#include <dlpar/backend/cpu/weight_layout.hpp>
#include <dlpar/perf/job.hpp>
#include <dlpar/perf/machine.hpp>
#include <dlpar/perf/network.hpp>
#include <dlpar/plan/any_plan.hpp>
#include <dlpar/plan/feasibility.hpp>

namespace dlpar::detail {

/// Every `stride`th rank, from the first.
struct Ranks {
  int count = 1;
  int stride = 1;

  bool operator==(const Ranks&) const = default;
};

/// A leg of the route, in the largest round and turn. Sizes are in scalars.
struct Task {
  Leg leg;
  const LayerInfo* layer = nullptr;  ///< Null if it only moves activations.
  Index batch = 0;                   ///< Of all partners.
  bool in_turns = false;
  bool runs_backward = false;
  bool passes_gradient = false;  ///< To its input.
  int gradients_added = 0;       ///< Where branches part.
  double weights = 0;            ///< Statistics too.
  std::vector<Index> trained = {};
  Ranks replicas = {};
  bool is_split = false;

  static double elements(const Share& share, Index batch) {
    const Block block = share.block(batch);
    return static_cast<double>(block.rows.size()) * static_cast<double>(block.columns.size());
  }
  double inputs() const { return elements(leg.input, batch); }
  double outputs() const { return elements(leg.output, batch); }
  Index samples() const { return leg.output.samples(batch).size(); }
  double all_trained() const { return std::accumulate(trained.begin(), trained.end(), 0.0); }

  /// Whether the update is part of the backward pass, so that the gradient is never stored.
  bool streams() const {
    return !trained.empty() && replicas.count == 1 &&
           layer->parameters[0].role == ParameterRole::linear_weight;
  }
};

/// It borrows the network's layers.
struct Assignment {
  Assignment(const perf::Network& network, const AnyPlan& plan, const perf::Machine& machine,
             const perf::Job& asked, Mode mode)
      : job(asked),
        communicator(plan.communicator()),
        traits(plan.traits()),
        arrangement(plan.arrange(network.layers())),
        training(mode == Mode::training) {
    check(network, machine);
    Route route = Router::route(network.layers(), network.input_shape(), arrangement, grid, true);
    if (training) route.legs.erase(route.legs.begin() + route.before_loss, route.legs.end());
    handover = route.handover;
    rounds = std::min(job.micro_batches, job.batch);
    const Round round{Partition{job.batch, rounds}[0], grid,
                      training && handover ? arrangement.scheme : Scheme::all_at_once};
    turns = round.turns();
    round_batch = round.of_partners().size();
    turn_batch = round.count_in_turn(0, grid.partners());
    input = route.input;
    for (Leg& leg : route.legs) add_task(std::move(leg), network, machine.device);
    trace_gradients();

    const bool has_other_lane = !machine.device.is_cpu || job.workers > machine.workers_per_node;
    overlaps = job.workers > 1 && traits.in_lockstep && job.communication.overlap != Overlap::off &&
               (job.communication.overlap == Overlap::on ||
                (has_other_lane && !(communicator.is_device_library() && arrangement.splits())));
  }

  const Share& output() const { return tasks.empty() ? input : tasks.back().leg.output; }
  Ranks partners() const { return {grid.group_size, 1}; }
  Ranks counterparts() const { return {grid.workers / grid.group_size, grid.group_size}; }

  bool has_servers(const Task& task) const { return traits.servers > 0 && !task.is_split; }
  bool shards_state() const {
    return traits.shards_state || arrangement.sharding != Sharding::none;
  }
  /// The share of a task's weights that this worker updates.
  double served(const Task& task) const {
    if (has_servers(task)) return 0;
    return shards_state() ? 1.0 / task.replicas.count : 1;
  }

  perf::Job job;
  AnyCommunicator communicator;
  ExchangeTraits traits;
  Arrangement arrangement;
  bool training;
  Grid grid;
  Share input;
  std::vector<Task> tasks;
  std::optional<Index> handover;
  Index rounds = 1;
  Index turns = 1;
  Index round_batch = 0;  ///< Of all partners. Likewise the next.
  Index turn_batch = 0;
  bool overlaps = false;

 private:
  void check(const perf::Network& network, const perf::Machine& machine) {
    validate(job);
    validate(machine);
    validate(arrangement, network.layers());
    if (traits.servers < 0 || traits.servers >= job.workers)
      throw Error(text(traits.servers, " of ", job.workers, " ranks cannot be servers"));
    check_sharding(arrangement.sharding, traits, communicator.name());
    grid = grid_of(arrangement, job.workers - traits.servers, 0);
    check_layers(network.layers(), arrangement, grid, traits, communicator.name());
  }

  void add_task(Leg leg, const perf::Network& network, const perf::Device& device) {
    const bool in_turns = std::ssize(tasks) >= handover.value_or(0);
    Task& task = tasks.emplace_back(Task{std::move(leg)});
    task.in_turns = in_turns;
    task.batch = in_turns ? turn_batch : round_batch;
    if (task.leg.kind != Leg::Kind::layers) return;
    task.layer = &network.layers()[task.leg.layers.begin];
    task.is_split = arrangement.placements[task.leg.layers.begin] != Placement::by_samples;
    task.replicas = task.is_split ? counterparts() : Ranks{job.workers, 1};
    for (const ParameterSpec& spec : task.layer->parameters) {
      const Index size = stored_size(task, spec, device);
      task.weights += static_cast<double>(size);
      if (training && spec.change == Change::by_optimizer) task.trained.push_back(size);
    }
  }

  static Index stored_size(const Task& task, const ParameterSpec& spec,
                           const perf::Device& device) {
    Shape own = spec.shape;
    if (task.leg.by_inputs() && &spec == task.layer->parameters.data()) {
      own = own.with(1, task.leg.input.channels().size());
    } else if (task.is_split) {
      own = own.with(0, task.leg.rows().size());
    }
    const Index groups = std::max<Index>(own[0] / (spec.shape[0] / spec.groups), 1);
    return device.is_cpu ? cpu::WeightLayout(spec.role, own, groups).size() : own.elements();
  }

  /// Only what depends on a trained parameter needs a gradient.
  void trace_gradients() {
    const auto needs_gradient = [&](Index activation) {
      return activation > 0 && tasks[activation - 1].runs_backward;
    };
    for (Task& task : tasks) {
      for (const Index read : task.leg.reads) task.passes_gradient |= needs_gradient(read);
      task.runs_backward = task.passes_gradient || !task.trained.empty();
    }
    std::vector<bool> written(tasks.size() + 1);
    for (Task& task : std::views::reverse(tasks)) {
      for (const Index read : task.leg.reads) {
        task.gradients_added += written[read] && needs_gradient(read) ? 1 : 0;
        written[read] = true;
      }
    }
  }
};

}  // namespace dlpar::detail
