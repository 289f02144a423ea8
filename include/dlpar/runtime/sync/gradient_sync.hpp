// An exchange turns the gradients of the parameters that several workers hold into new weights on
// all of them. It sees only untyped buffers, so it is compiled once, and only if a program uses it.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include <dlpar/backend/device_stream.hpp>
#include <dlpar/comm/collectives/any_communicator.hpp>

namespace dlpar::detail {

/// This rank's copy of a parameter, as elements in the back end's layout.
struct Replica {
  Index size = 0;
  bool is_bias = false;
  bool decays = true;
  Buffer weights;               ///< All; but a rank that only serves has just `served_weights`.
  Buffer served_weights;        ///< The elements that this rank updates.
  std::vector<Buffer> states;   ///< The optimizer's, for the served elements.
  Buffer gradient = {};         ///< This worker's term of it.
  Buffer served_gradient = {};  ///< Part of that, unless the rank only serves.
};

/// Parameters whose gradients are sent together.
struct Bucket {
  std::span<Replica> replicas;
  Buffer gradients = {};  ///< All of theirs, without gaps.
};

/// The arithmetic that an exchange needs, for one thread.
class Arithmetic {
 public:
  /// Steps the optimizer on the served elements of `replica`, whose weights are in `weights`.
  virtual void update(const Replica& replica, const Buffer& weights, const Buffer& gradient,
                      double lr_factor, Index step) = 0;
  virtual void scale(const Buffer& values, double factor) = 0;
  virtual Reduction sum() const = 0;
  /// Null on the host.
  virtual DeviceStream* stream() = 0;
  /// Scalars that live as long as this object.
  virtual Buffer allocate(Index count) = 0;

 protected:
  ~Arithmetic() = default;
};

/// A step, as one of a worker's two threads takes part in it.
struct Step {
  Group& group;  ///< Of all the ranks that have replicas, on this thread's lane.
  Arithmetic& arithmetic;
  double lr_factor = 1;
};

struct ExchangeSetup {
  Group& group;
  AnyCommunicator communicator;
  Arithmetic& background;  ///< For a thread of the exchange's own.
};

/// What the trainer must know of an exchange.
struct ExchangeTraits {
  int servers = 0;            ///< The last ranks, which only serve and get no samples.
  bool shards_state = false;  ///< Each element's optimizer state is on one rank only.
  /// Each worker's gradient is applied by itself, so this is not SGD on the whole batch.
  bool approximate = false;
  bool in_lockstep = true;  ///< Workers finish each step together. If not, `end_step` updates.
  Index staleness = 0;

  static constexpr ExchangeTraits of_servers(int dedicated) { return {dedicated, true}; }
  static constexpr ExchangeTraits of_asynchronous_servers(int dedicated, Index steps_ahead) {
    return {dedicated, true, true, false, steps_ahead};
  }
  static constexpr ExchangeTraits of_mixing() { return {.approximate = true}; }

  /// Whether `pull` sends anything.
  bool pulls() const { return shards_state || approximate; }
};

class Exchange {
 public:
  explicit Exchange(const ExchangeTraits& traits) : traits_(traits) {}
  virtual ~Exchange() = default;

  const ExchangeTraits& traits() const { return traits_; }

  /// The elements that this rank updates, of a parameter that has `size`.
  virtual Range served(Index size) const { return {0, size}; }

  /// Leaves the gradient to apply in each `served_gradient`. The trainer then updates the served
  /// weights, and calls `pull` to hand them out. Both may run on the background thread.
  virtual void push(const Step& /*step*/, const Bucket& /*bucket*/) {}
  virtual void pull(const Step& /*step*/, const Bucket& /*bucket*/) {}
  /// After every bucket. Their gradients are still there only if workers are not in lockstep.
  virtual void end_step(const Step& /*step*/, std::span<Replica> /*replicas*/) {}
  /// Collective: makes the replicas of all workers equal, if steps have left them otherwise.
  virtual void settle(const Step& /*step*/, std::span<Replica> /*replicas*/) {}
  /// On settled replicas: goes on as if this many steps had been taken.
  virtual void resume(Index /*steps*/) {}

 private:
  ExchangeTraits traits_;
};

/// The usual exchange: gradients are summed everywhere, and every worker takes the same step.
class AllReduceExchange final : public Exchange {
 public:
  explicit AllReduceExchange(const ExchangeSetup& setup)
      : Exchange({}), communicator_(setup.communicator) {}

  void push(const Step& step, const Bucket& bucket) override {
    communicator_.execute(step.group, AllReduce{bucket.gradients, step.arithmetic.sum()});
  }

 private:
  AnyCommunicator communicator_;
};

}  // namespace dlpar::detail
