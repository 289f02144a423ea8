#pragma once

#include <chrono>
#include <concepts>
#include <exception>
#include <list>
#include <thread>
#include <vector>

#include <dlpar/comm/group.hpp>
#include <dlpar/comm/thread_transport.hpp>
#include <dlpar/core/cores.hpp>

namespace dlpar {

struct LaunchOptions {
  static constexpr int max_workers = 4096;

  int workers = available_cores();  ///< Threads in this process.
  /// The longest that a worker waits for another.
  std::chrono::milliseconds deadline = std::chrono::minutes(10);
};

namespace detail {

inline void run_on_threads(const LaunchOptions& options, FunctionRef<void(Group&)> work) {
  const int workers = options.workers;
  if (workers < 1 || workers > LaunchOptions::max_workers) {
    throw Error(
        text("launch: workers must be from 1 to ", LaunchOptions::max_workers, ", not ", workers));
  }
  if (options.deadline.count() <= 0) throw Error("launch: the deadline must be positive");

  // A century is as good as for ever, and fits the clock's finer ticks.
  constexpr std::chrono::milliseconds century = std::chrono::years(100);
  ThreadJob job{.deadline = std::min(options.deadline, century)};
  std::list<ThreadTransport> transports;
  for (int rank = 0; rank < workers; ++rank) transports.emplace_back(job, workers);

  const auto run = [&](int rank) {
    ThreadTransport& transport = *job.ranks[rank];
    try {
      Group world(transport, rank, workers);
      work(world);
    } catch (...) {
      transport.abort(std::current_exception());
    }
    transport.leave();
  };

  std::vector<std::thread> threads;
  try {
    for (int rank = 1; rank < workers; ++rank) threads.emplace_back(run, rank);
    run(0);
  } catch (const std::exception& error) {
    transports.front().abort(std::make_exception_ptr(
        Error(text("launch: cannot start ", workers, " threads: ", error.what()))));
  }
  for (std::thread& thread : threads) thread.join();
  if (job.failure) std::rethrow_exception(job.failure);
}

}  // namespace detail

/// Runs `work` once on every worker, rank 0 on the calling thread, and waits for all. If one
/// throws, the others stop at their next collective call and the first exception is rethrown.
template <std::invocable<Group&> Work>
void launch(const LaunchOptions& options, const Work& work) {
  detail::run_on_threads(options, [&](Group& world) { work(world); });
}

}  // namespace dlpar
