// How the gradients of parameters that several ranks hold become new weights on all of them.
#pragma once

#include <array>
#include <span>

#include <dlpar/comm/collectives/any_communicator.hpp>
#include <dlpar/optim/any_optimizer.hpp>

namespace dlpar::detail {

/// This rank's copy of a parameter, as elements in the back end's layout.
struct Replica {
  Index size = 0;
  bool is_bias = false;
  bool decays = true;
  double lr_factor = 1;
  bool is_gathered = false;  ///< For each use, so that nobody is handed its new weights.
  Buffer weights;         ///< All; but just `served_weights` then, or on a rank that only serves.
  Buffer served_weights;  ///< The elements that this rank updates.
  std::array<Buffer, max_optimizer_states> states = {};  ///< Of the served elements.
  Buffer gradient = {};                                  ///< This worker's term of it.
  Buffer served_gradient = {};  ///< Part of that, unless the rank only serves.
};

/// Parameters whose gradients are sent together.
struct ReplicaBucket {
  std::span<Replica> replicas;
  Buffer gradients = {};  ///< All of theirs, without gaps.
};

/// A step, as one of a worker's two lanes takes part in it.
struct SyncStep {
  Group& group;  ///< Of all the ranks that have replicas.
  AnyBackend& backend;
  double lr_factor = 1;
};

struct SyncSetup {
  Group& group;
  AnyCommunicator communicator;
  AnyBackend& background;  ///< For a server's own thread.
  const AnyOptimizer& optimizer;
};

class GradientSync {
 public:
  virtual ~GradientSync() = default;

  /// Leaves the gradient to apply in each `served_gradient`. The program then updates the served
  /// weights, and calls `pull` to hand them out. Both may run on the background lane.
  virtual void push(const SyncStep& /*step*/, const ReplicaBucket& /*bucket*/) {}
  virtual void pull(const SyncStep& /*step*/, const ReplicaBucket& /*bucket*/) {}
  /// After every bucket. Their gradients are still there only if workers are not in lockstep.
  virtual void end_step(const SyncStep& /*step*/, std::span<Replica> /*replicas*/) {}
  /// Collective: makes the replicas of all workers equal, if steps have left them otherwise.
  virtual void settle(const SyncStep& /*step*/, std::span<Replica> /*replicas*/) {}
  /// On settled replicas: goes on as if this many steps had been taken.
  virtual void resume(Index /*steps*/) {}
};

/// The usual way: gradients are summed everywhere, and every worker takes the same step.
class AllReduceSync final : public GradientSync {
 public:
  explicit AllReduceSync(const SyncSetup& setup) : communicator_(setup.communicator) {}

  void push(const SyncStep& step, const ReplicaBucket& bucket) override {
    communicator_.execute(step.group, AllReduce{bucket.gradients, step.backend.sum()});
  }

 private:
  AnyCommunicator communicator_;
};

}  // namespace dlpar::detail
