#pragma once

#include <chrono>
#include <concepts>
#include <exception>
#include <memory>
#include <thread>
#include <vector>

#include <dlpar/comm/group.hpp>
#include <dlpar/comm/transport/launcher.hpp>
#include <dlpar/core/cores.hpp>

namespace dlpar {

/// One under mpirun or srun, which start a process for each worker; else one for each core.
inline int default_workers() {
  return detail::find_launcher().variable != nullptr ? 1 : available_cores();
}

inline constexpr std::chrono::milliseconds default_deadline = std::chrono::minutes(10);

struct LaunchOptions {
  static constexpr int max_workers = 4096;

  int workers = default_workers();  ///< Threads in this process; the same in every process.
  /// The longest that a worker waits for another.
  std::chrono::milliseconds deadline = default_deadline;
  /// If false, this process's workers are all there are, even under a launcher.
  bool across_processes = true;
};

namespace detail {

inline Clock::duration checked_deadline(std::chrono::milliseconds deadline) {
  if (deadline.count() <= 0) throw Error("the deadline must be positive");
  // A century is as good as for ever, and fits the clock's finer ticks.
  constexpr std::chrono::milliseconds century = std::chrono::years(100);
  return std::min(deadline, century);
}

inline std::unique_ptr<Wire> connect(int workers, Clock::duration deadline) {
  if (connect_processes != nullptr) return connect_processes(workers, deadline);
  const Launcher launcher = find_launcher();
  if (launcher.tasks == 1) return nullptr;
  throw Error(text("launch: this is one of ", launcher.tasks, " tasks (", launcher.variable,
                   "), but the program was built without MPI, so each would work alone. Link "
                   "dlpar::mpi, or set across_processes = false if that is meant"));
}

inline void run_workers(const LaunchOptions& options, FunctionRef<void(Group&)> work) {
  const int workers = options.workers;
  if (workers < 1 || workers > LaunchOptions::max_workers) {
    throw Error(
        text("launch: workers must be from 1 to ", LaunchOptions::max_workers, ", not ", workers));
  }
  const Clock::duration deadline = checked_deadline(options.deadline);
  Job job(workers, deadline, options.across_processes ? connect(workers, deadline) : nullptr);

  const auto run = [&](int rank) {
    Endpoint own(job, {rank, Lane::main});
    try {
      Group world(Membership::of_world(job, rank));
      work(world);
    } catch (...) {
      own.abort(std::current_exception());
    }
    own.leave();
  };

  std::vector<std::thread> threads;
  try {
    for (int i = 1; i < workers; ++i) threads.emplace_back(run, job.first_rank() + i);
    run(job.first_rank());
  } catch (const std::exception& error) {
    job.fail(job.first_rank(), std::make_exception_ptr(Error(text("launch: cannot start ", workers,
                                                                  " threads: ", error.what()))));
  }
  for (std::thread& thread : threads) thread.join();
  job.finish();
}

}  // namespace detail

/// Runs `work` once on every worker, the first of each process on the calling thread, and waits
/// for all. If one throws, the others stop at their next collective call; `launch` rethrows the
/// exception in its process, and throws a `CommError` with its message in the others.
template <std::invocable<Group&> Work>
void launch(const LaunchOptions& options, const Work& work) {
  detail::run_workers(options, [&](Group& world) { work(world); });
}

}  // namespace dlpar
