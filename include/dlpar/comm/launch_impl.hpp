#pragma once

#include <algorithm>
#include <exception>
#include <memory>
#include <thread>
#include <vector>

#include <dlpar/comm/launch.hpp>
#include <dlpar/comm/transport/launcher.hpp>
#include <dlpar/comm/transport/membership.hpp>
#include <dlpar/comm/transport/supervisor.hpp>
#include <dlpar/core/compiled.hpp>

namespace dlpar {

DLPAR_INLINE int default_workers() {
  if (detail::find_launcher().counts_workers) return 1;
  // Not every cluster binds a task to the cores that it was given.
  const long cores = available_cores();
  return static_cast<int>(std::clamp(detail::number_in("SLURM_CPUS_PER_TASK", cores), 1L, cores));
}

namespace detail {

inline std::unique_ptr<Wire> connect(int workers, Clock::duration deadline) {
  if (connect_processes != nullptr) return connect_processes(workers, deadline);
  const Launcher launcher = find_launcher();
  if (launcher.is_alone()) return nullptr;
  refuse_foreign(launcher);
  throw Error(text(launcher.situation(),
                   ", but the program was built without MPI, so each would work alone. Link "
                   "dlpar::mpi, or set across_processes = false if that is meant"));
}

inline std::exception_ptr cannot_start(int workers, const std::exception& error) {
  return std::make_exception_ptr(
      Error(text("launch: cannot start ", workers, " threads: ", error.what())));
}

DLPAR_INLINE void run_workers(const LaunchOptions& options, FunctionRef<void(Group&)> work) {
  const int workers = options.workers;
  if (workers < 1 || workers > LaunchOptions::max_workers) {
    throw Error(
        text("launch: workers must be from 1 to ", LaunchOptions::max_workers, ", not ", workers));
  }
  const Clock::duration deadline = checked_deadline(options.deadline);
  Job job(workers, deadline, options.across_processes ? connect(workers, deadline) : nullptr);
  Supervisor supervisor(job);

  const auto run = [&](int rank) {
    const Watched watched(&supervisor.pulse_of(rank), deadline);
    Endpoint own(job, {rank, Lane::main});
    try {
      Group world(Membership::of_world(job, rank));
      work(world);
    } catch (...) {
      own.abort(std::current_exception());
    }
    own.leave();
  };

  const auto run_all = [&] {
    std::vector<std::thread> threads;
    for (int i = 1; i < workers; ++i) {
      try {
        threads.emplace_back(run, job.first_rank() + i);
      } catch (const std::exception& error) {
        job.fail(job.first_rank(), cannot_start(workers, error));
        break;
      }
    }
    if (std::ssize(threads) == workers - 1) run(job.first_rank());
    for (std::thread& thread : threads) thread.join();
  };
  try {
    run_watched(run_all, [&] { supervisor.look(); });
  } catch (const std::exception& error) {
    job.fail(job.first_rank(), cannot_start(workers, error));
  }
  job.finish();
}

}  // namespace detail
}  // namespace dlpar
