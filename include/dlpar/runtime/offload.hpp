// An update on the host of weights that are on a device. Gradient and weights are fetched a bounded
// piece at a time, so the host keeps nothing but the optimizer's state.
#pragma once

#include <cstddef>
#include <memory>
#include <mutex>

#include <dlpar/optim/any_optimizer.hpp>

namespace dlpar::detail {

class Offload {
 public:
  /// It borrows the optimizer, which has a `host`.
  explicit Offload(const AnyOptimizer& optimizer) : optimizer_(optimizer) {}

  /// `whole` has its state on the host, and the rest on `device`.
  void update(AnyBackend& device, const AnyUpdate& whole) {
    constexpr Index most_bytes = Index{8} << 20;
    AnyBackend& host = *optimizer_.host;
    DeviceStream& stream = *device.stream();
    const Index most = most_bytes / host.scalar.size;
    const std::lock_guard lock(mutex_);
    if (!staging_) staging_ = stream.allocate_pinned(2 * most_bytes);
    for (Index first = 0; first < whole.weights.count; first += most) {
      const Range elements = piece(first, most, whole.weights.count);
      AnyUpdate own = whole;
      own.gradient = {staging_.get(), elements.size(), host.scalar};
      own.weights = {staging_.get() + most_bytes, elements.size(), host.scalar};
      for (int i = 0; i < optimizer_.state_count; ++i)
        own.state.at(i) = whole.state.at(i)[elements];
      stream.copy(own.gradient.data, whole.gradient[elements].data, own.gradient.bytes());
      stream.copy(own.weights.data, whole.weights[elements].data, own.weights.bytes());
      stream.synchronize();
      optimizer_.update(host, own);
      stream.copy(whole.weights[elements].data, own.weights.data, own.weights.bytes());
      stream.synchronize();
    }
  }

 private:
  const AnyOptimizer& optimizer_;
  std::mutex mutex_;  // both lanes update
  std::shared_ptr<std::byte> staging_;
};

}  // namespace dlpar::detail
