// A trainer that cannot fit into the host's memory is refused before it allocates, on all workers
// alike. A device needs no such check: it refuses an allocation at once.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <utility>

#include <dlpar/comm/agreement.hpp>
#include <dlpar/comm/memory_budget.hpp>
#include <dlpar/plan/shard_parameters.hpp>
#include <dlpar/runtime/worker.hpp>

namespace dlpar::detail {

/// Collective.
inline void require_room_for_weights(Group& world, const Graph& graph,
                                     const ShardedGraph& sharded) {
  const Circumstances& circumstances = sharded.strategy.circumstances;
  if (circumstances.on_device) return;
  const auto shortage = find_shortage(world, parameter_bytes(sharded));
  if (!shortage) return;
  double parameters = 0;
  for (const Graph::Parameter& parameter : graph.parameters())
    parameters += parameter.owner ? 0 : static_cast<double>(parameter.spec.shape.elements());
  const double share = shortage->share_that_fits();
  const auto workers = static_cast<int>(share * shortage->workers);
  throw Error(text(
      std::llround(parameters), " parameters",
      circumstances.optimizer_states > 0 ? " and the optimizer's state for them " : " ",
      shortage->words, ". About ", std::llround(share * parameters), " parameters would fit",
      workers > 0 ? text(", or ", workers, " of these workers") : "",
      shortage->workers > 1 ? "; fewer workers with more threads each, Sharding::weights, or "
                              "a plan that splits the layers, hold fewer copies"
                            : "; Sharding::weights or a pipeline divides them among machines"));
}

class RoomCheck {
 public:
  /// Collective: throws on every worker if the buffers for such a batch would not fit.
  void require(Worker& worker, const char* operation, Purpose purpose, Index batch) {
    const Circumstances& circumstances = worker.strategy().circumstances;
    Index& largest = largest_that_fit_.at(static_cast<int>(purpose));
    if (batch <= largest) return;
    if (circumstances.memory.budget_bytes)
      keep_budget(worker, operation, purpose, batch, *circumstances.memory.budget_bytes);
    if (circumstances.on_device) return void(largest = batch);
    double bytes = 0;
    worker.world().abort_on_failure(
        [&] { bytes = growth(worker, purpose, batch, circumstances.micro_batches); });
    if (const std::optional<Shortage> shortage = find_shortage(worker.world(), bytes)) {
      throw Error(text(operation, ": the buffers for a batch of ", batch, " ", shortage->words,
                       ". ", advice(worker, purpose, batch, shortage->needed)));
    }
    largest = batch;
  }

 private:
  /// Collective. Recomputes the fewest blocks with which every worker of a segment keeps it.
  static void keep_budget(Worker& worker, const char* operation, Purpose purpose, Index batch,
                          Index budget) {
    Executor& executor = worker.executor();
    Task task = executor.task_for(purpose, batch);
    const Index most =
        purpose == Purpose::train ? std::ssize(worker.sharded().chosen_blocks) : task.recomputed;
    std::array<std::uint64_t, 1> least{std::numeric_limits<std::uint64_t>::max()};
    const auto fits = [&] {
      executor.plan(task);
      std::array<std::uint64_t, 1> bytes{
          static_cast<std::uint64_t>(worker.store().bytes() + executor.memory().bytes())};
      take_greatest(worker.segment(), bytes);
      least = std::min(least, bytes);
      return std::cmp_less_equal(bytes[0], budget);
    };
    worker.world().abort_on_failure([&] {
      while (!fits() && task.recomputed < most) ++task.recomputed;
    });
    take_greatest(worker.world(), least);
    const auto needed = static_cast<double>(least[0]);
    if (std::cmp_less_equal(least[0], budget)) return executor.recompute(task.recomputed);
    throw Error(text(operation, ": with a batch of ", batch, " a worker needs at least ", least[0],
                     " bytes, which is ",
                     std::ceil(100 * (needed / static_cast<double>(budget) - 1)),
                     " % over budget_bytes; take more micro-batches, or shard the weights"));
  }

  /// The bytes that this worker would have to allocate. Throws if the layers refuse the batch.
  static double growth(Worker& worker, Purpose purpose, Index batch, Index micro_batches) {
    Executor& executor = worker.executor();
    Task task = executor.task_for(purpose, batch);
    task.micro_batches = micro_batches;
    executor.plan(task);
    return static_cast<double>(
        std::max<Index>(executor.memory().bytes() - executor.arena_bytes(), 0));
  }

  static std::string advice(Worker& worker, Purpose purpose, Index batch, double too_much) {
    const Index micro_batches = worker.strategy().circumstances.micro_batches;
    const auto fits = [&](Index samples, Index parts) {
      double bytes = 0;
      try {
        bytes = growth(worker, purpose, samples, parts) / Shortage::margin;
      } catch (const Error&) {
        bytes = too_much;
      }
      return !find_shortage(worker.world(), bytes);
    };
    Index smaller = batch / 2;
    while (smaller > 0 && !fits(smaller, micro_batches)) smaller /= 2;
    if (smaller == 0)
      return "No smaller batch would fit either: it takes a smaller network or more memory";
    std::string words = text("A batch of ", smaller, " would fit");
    // The sum of their gradients needs room too.
    for (Index parts = micro_batches * ceil_div(batch, smaller); parts < 2 * batch; parts *= 2) {
      if (fits(batch, parts))
        return words + text(", or this one in ", std::min(parts, batch), " micro-batches");
    }
    return words;
  }

  std::array<Index, 3> largest_that_fit_{};  // for each purpose
};

}  // namespace dlpar::detail
