// Runs a trainer's network forward, or back to its input, and leaves the trainer as it was.
#pragma once

#include <utility>
#include <vector>

#include <dlpar/plan/dry_run.hpp>
#include <dlpar/runtime/executor.hpp>
#include <dlpar/runtime/weight_backup.hpp>

namespace dlpar::detail {

class DryRun {
 public:
  /// It borrows the last four.
  DryRun(Graph graph, const ShardedGraph& sharded, Mode mode, const ParameterStore& store,
         const Lanes& lanes, Loader& loader, Scorer& scorer)
      : graph_(in_mode(std::move(graph), mode)),
        sharded_(dry_run_of(graph_, sharded, mode)),
        store_(store),
        backend_(lanes.main),
        executor_(graph_, sharded_, store, lanes, loader, &scorer) {}

  Index arena_bytes() const { return executor_.arena_bytes(); }

  void recompute() { executor_.recompute(std::ssize(sharded_.chosen_blocks)); }

  void run(const Request& request) {
    const WeightBackup statistics(backend_, store_,
                                  [&](Index p) { return sharded_.parameters[p].is_statistic; });
    executor_.run(request);
  }

 private:
  static Graph in_mode(Graph graph, Mode mode) {
    if (mode == Mode::inference) graph.apply({.frozen = {"*"}});
    return graph;
  }

  Graph graph_;
  ShardedGraph sharded_;
  const ParameterStore& store_;
  AnyBackend& backend_;
  Executor executor_;
};

}  // namespace dlpar::detail
