// Butterfly mixing (Zhao and Canny, 2013). At step t a worker follows its own gradient, and then
// averages its weights with those of worker r xor 2^(t mod ceil(log2(p))), if there is one. That
// keeps the mean of the weights, and costs one round of a butterfly in place of all.
#pragma once

#include <bit>

#include <dlpar/runtime/sync/gradient_sync.hpp>

namespace dlpar::detail {

class MixingSync final : public GradientSync {
 public:
  explicit MixingSync(const SyncSetup& setup) : communicator_(setup.communicator) {}

  void pull(const SyncStep& step, const ReplicaBucket& bucket) override {
    Group& group = step.group;
    const auto rounds = static_cast<Index>(std::bit_width(static_cast<unsigned>(group.size() - 1)));
    const int partner = group.rank() ^ (1 << (steps_ % rounds));
    group.collective({.operation = "mix", .policy = "butterfly-mixing"}, [&] {
      if (partner >= group.size()) return;
      for (const Replica& replica : bucket.replicas) group.send(partner, replica.weights);
      // The gradients have been used, so their memory is free for the partner's weights.
      for (const Replica& replica : bucket.replicas) group.receive(partner, replica.gradient);
      group.flush();
      for (const Replica& replica : bucket.replicas) {
        group.reduce(step.backend.sum(), replica.weights, replica.weights, replica.gradient);
        step.backend.scale(replica.weights, 0.5);
      }
    });
  }

  void end_step(const SyncStep& /*step*/, std::span<Replica> /*replicas*/) override {
    ++steps_;
    settled_ = false;
  }

  void settle(const SyncStep& step, std::span<Replica> replicas) override {
    if (std::exchange(settled_, true)) return;
    const auto average = [&](const Buffer& values) {
      communicator_.execute(step.group, AllReduce{values, step.backend.sum()});
      step.backend.scale(values, 1.0 / step.group.size());
    };
    for (const Replica& replica : replicas) {
      average(replica.weights);
      for (const Buffer& state : replica.states) {
        if (state.count > 0) average(state);
      }
    }
  }

  void resume(Index steps) override { steps_ = steps; }

 private:
  AnyCommunicator communicator_;
  Index steps_ = 0;
  bool settled_ = true;
};

}  // namespace dlpar::detail
