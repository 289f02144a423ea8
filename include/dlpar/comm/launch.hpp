#pragma once

#include <chrono>
#include <concepts>

#include <dlpar/comm/group.hpp>
#include <dlpar/core/cores.hpp>
#include <dlpar/core/deadline.hpp>

namespace dlpar {

/// One under mpirun, or srun with several tasks, which start a process for each worker; else one
/// for each core.
int default_workers();

struct LaunchOptions {
  static constexpr int max_workers = 4096;

  int workers = default_workers();  ///< Threads in this process; the same in every process.
  /// The longest that a worker waits for another.
  std::chrono::milliseconds deadline = default_deadline;
  /// If false, this process's workers are all there are, even under a launcher.
  bool across_processes = true;
};

namespace detail {

void run_workers(const LaunchOptions& options, FunctionRef<void(Group&)> work);

}  // namespace detail

/// Runs `work` once on every worker, the first of each process on the calling thread, and waits
/// for all. If one throws, the others stop at their next collective call; `launch` rethrows the
/// exception in its process, and throws a `CommError` with its message in the others.
template <std::invocable<Group&> Work>
void launch(const LaunchOptions& options, const Work& work) {
  detail::run_workers(options, [&](Group& world) { work(world); });
}

}  // namespace dlpar

#ifndef DLPAR_COMPILED
#include <dlpar/comm/launch_impl.hpp>
#endif
