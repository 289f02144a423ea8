// Measures the machine that a program runs on.
#pragma once

#include <limits>
#include <list>
#include <map>
#include <vector>

#include <dlpar/nn/losses/softmax_cross_entropy.hpp>
#include <dlpar/optim/sgd.hpp>
#include <dlpar/perf/link_timer.hpp>
#include <dlpar/perf/probes.hpp>
#include <dlpar/perf/unit_times.hpp>
#include <dlpar/train/trainer.hpp>

namespace dlpar::perf {

template <Backend B>
struct CalibrationOptions {
  typename B::Options backend = {};  ///< As the trainer will have them.
  int rounds = 3;                    ///< The fastest counts, which guards against a busy host.
};

}  // namespace dlpar::perf

namespace dlpar::detail {

/// The work of a probe's passes, by the words that a trace has for them.
inline std::map<std::string, Work> work_of(const Probe& probe, const perf::Device& device,
                                           Index scalar_bytes) {
  const perf::Network network(Input(probe.input()), probe);
  const Assignment assignment(network, DataParallel<>{}, {device},
                              {.batch = probe.batch, .scalar_bytes = scalar_bytes}, Mode::training);
  const WorkCounter counter(assignment, device);
  std::map<std::string, Work> passes{{"read samples ", counter.reading()},
                                     {"loss ", counter.loss()}};
  for (const Task& task : assignment.tasks) {
    const std::string name = task.layer != nullptr ? task.layer->title() : "reorder";
    const bool streams = task.streams() && probe.kind != Probe::Kind::linear_with_stored_gradients;
    passes[name + " forward"] = counter.forward(task);
    if (task.runs_backward)
      passes[name + " backward"] =
          streams ? counter.backward_and_update(task) : counter.backward(task);
    if (task.trained.empty() || streams) continue;
    passes[task.layer->name_of(task.layer->parameters[0]) + " update"] =
        counter.update(static_cast<double>(task.trained[0]));
  }
  return passes;
}

template <Backend B>
class ProbeTimer {
  using T = typename B::Scalar;

 public:
  ProbeTimer(const Probe& probe, Group& solo, const typename B::Options& backend,
             const perf::Device& device)
      : passes_(work_of(probe, device, sizeof(T))),
        trainer_(DataParallel<>{}, solo, layers_of(probe), SoftmaxCrossEntropy{},
                 Sgd{.lr = 1e-4, .momentum = 0.9, .weight_decay = 1e-4},
                 options_for(probe, backend)),
        inputs_(Tensor<T>::uniform(probe.input().batched(probe.batch), Random(1))),
        labels_(Shape{probe.batch}) {}

  /// Takes a step that is not counted, and then the mean of a few.
  void time(std::vector<Observation>& observations) {
    constexpr int steps = 2;
    const std::vector<Trace::Span>& spans = trainer_.worker().peers.trace.spans(Lane::main);
    trainer_.step(Batch{inputs_, labels_});
    const std::size_t first = spans.size();
    for (int step = 0; step < steps; ++step) trainer_.step(Batch{inputs_, labels_});
    std::map<std::string, double> seconds;
    for (const Trace::Span& span : std::span(spans).subspan(first))
      seconds[text(span.name, ' ', span.direction)] +=
          seconds_between(span.begin, span.end) / steps;
    constexpr double one_tick = 1e-9;
    for (const auto& [name, work] : passes_)
      observations.push_back({work, std::max(seconds.at(name), one_tick)});
  }

 private:
  static LayerList<B> layers_of(const Probe& probe) {
    LayerList<B> layers(probe.input());
    layers.add(PartName{}, probe);
    return layers;
  }

  static TrainerOptions<B> options_for(const Probe& probe, const typename B::Options& backend) {
    TrainerOptions<B> options;
    options.backend = backend;
    options.traced_steps = {0, std::numeric_limits<Index>::max()};
    // Clipping keeps updates out of the backward pass, as an all-reduce does.
    if (probe.kind == Probe::Kind::linear_with_stored_gradients) options.gradients.clip_norm = 1e9;
    return options;
  }

  std::map<std::string, Work> passes_;
  Trainer<B> trainer_;
  Tensor<T> inputs_;
  Tensor<Index> labels_;
};

/// Collective: a round's times become those of its slowest worker, and `best` keeps the least.
inline void keep_best(Group& world, std::vector<Observation> round,
                      std::vector<Observation>& best) {
  std::array count{static_cast<double>(round.size())};
  take_greatest(world, count);
  std::vector<double> seconds(static_cast<std::size_t>(count[0]));
  for (std::size_t i = 0; i < round.size(); ++i) seconds[i] = round[i].seconds;
  take_greatest(world, seconds);
  for (std::size_t i = 0; i < best.size(); ++i)
    best[i].seconds = std::min(best[i].seconds, seconds[i]);
}

/// For the kernels that were not measured.
inline void set_peaks(perf::Device& device, const std::vector<Observation>& observations) {
  for (const auto& [work, seconds] : observations)
    device.flops_per_second = std::max(device.flops_per_second, work.flops / seconds);
  const Work large{"update", 1e8, 0, 4e8};
  device.bytes_per_second = large.weight_bytes / seconds_at(device.alone.at(large.kernel), large);
}

}  // namespace dlpar::detail

namespace dlpar::perf {

/// Collective: measures a worker by itself and beside all others, and the links between them. Every
/// rank gets the same result. Launch it as the training will be launched.
template <Backend B>
Machine calibrate(Group& world, const CalibrationOptions<B>& options = {}) {
  using detail::Observation;
  if (options.rounds < 1) throw Error("calibrate: rounds must be positive");
  Machine machine{{.name = std::string(B::name), .flops_per_second = 1, .bytes_per_second = 1}};
  Device& device = machine.device;
  device.is_cpu = device.winograd = B::name == "cpu";
  machine.workers_per_node = world.size() / world.processes();

  Group node = world.split(world.rank() / machine.workers_per_node);
  const bool leads = node.rank() == 0;
  Group leaders = world.split(leads ? -1 : world.rank());
  const Link inside = detail::LinkTimer<B>::measure(node, options.backend);
  const Link between = detail::LinkTimer<B>::measure(leaders, options.backend);
  std::array links{inside.bytes_per_second, inside.latency, between.bytes_per_second,
                   between.latency, between.burst_bytes};
  Tree::broadcast(world, links);
  machine.inside_node = {links[0], links[1]};
  machine.between_nodes = {links[2], links[3], 1, links[4]};

  Group solo = world.split(world.rank());
  std::vector<Observation> alone;
  std::vector<Observation> together;
  world.abort_on_failure([&] {
    std::list<detail::ProbeTimer<B>> timers;
    for (const detail::Probe& probe : detail::probes())
      timers.emplace_back(probe, solo, options.backend, device);
    for (int round = 0; round < options.rounds; ++round) {
      std::vector<Observation> seen;
      for (detail::ProbeTimer<B>& timer : timers) {
        world.barrier();
        timer.time(seen);
      }
      if (round == 0) {
        together = seen;
        for (Observation& pass : together) pass.seconds = std::numeric_limits<double>::max();
        alone = together;
      }
      detail::keep_best(world, seen, together);
      if (world.size() > 1) seen.clear();
      for (detail::ProbeTimer<B>& timer : timers) {
        if (world.size() > 1 && world.rank() == 0) timer.time(seen);
      }
      detail::keep_best(world, seen, alone);
    }
  });
  device.alone = detail::fit_kernels(alone);
  if (world.size() > 1) device.together = detail::fit_kernels(together);
  detail::set_peaks(device, alone);
  return machine;
}

}  // namespace dlpar::perf
