#pragma once

#include <dlpar/backend/cpu/cpu.hpp>
#include <dlpar/optim/any_optimizer.hpp>

namespace dlpar {

/// ZeRO-Offload (Ren et al., 2021): on a device, the optimizer's state stays on the host, and the
/// update runs there. On the CPU it is just the optimizer. Checkpoints do not tell the two apart.
template <class O>
  requires OptimizerFor<O, Cpu<float>> || OptimizerFor<O, Cpu<double>>
struct Offloaded {
  O optimizer;
  int threads = 1;  ///< On the host, for each worker.

  int state_count() const { return optimizer.state_count(); }

  template <Backend B>
  void update(B& backend, const Update<B>& piece) const {
    optimizer.update(backend, piece);
  }

  // For the library.

  template <Backend B>
  detail::AnyOptimizer erased_for() const {
    using Host = Cpu<typename B::Scalar>;
    detail::AnyOptimizer any = detail::erase_optimizer<Host>(optimizer);
    if constexpr (!std::same_as<B, Host>)
      any.host = detail::make_backend<Host>(CpuOptions{threads}, 0);
    return any;
  }
};
template <class O>
Offloaded(O) -> Offloaded<O>;
template <class O>
Offloaded(O, int) -> Offloaded<O>;

}  // namespace dlpar
