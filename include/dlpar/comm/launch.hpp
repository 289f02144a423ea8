#pragma once

#include <chrono>
#include <deque>
#include <exception>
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

/// Runs `work` once on every worker, rank 0 on the calling thread, and waits for all. If one
/// throws, the others stop at their next collective call and the first exception is rethrown.
inline void launch(const LaunchOptions& options, FunctionRef<void(Group&)> work) {
  const int workers = options.workers;
  if (workers < 1 || workers > LaunchOptions::max_workers) {
    throw Error(detail::text("launch: workers must be from 1 to ", LaunchOptions::max_workers,
                             ", not ", workers));
  }
  if (options.deadline.count() <= 0) throw Error("launch: the deadline must be positive");

  // A century is as good as for ever, and fits the clock's finer ticks.
  constexpr std::chrono::milliseconds century = std::chrono::years(100);
  detail::ThreadJob job{.deadline = std::min(options.deadline, century)};
  std::deque<detail::ThreadTransport> transports;
  for (int rank = 0; rank < workers; ++rank) transports.emplace_back(job, workers);

  const auto run = [&](int rank) {
    try {
      Group world(transports[rank], rank, workers);
      work(world);
    } catch (...) {
      transports[rank].abort(std::current_exception());
    }
    transports[rank].leave();
  };

  std::vector<std::thread> threads;
  try {
    for (int rank = 1; rank < workers; ++rank) threads.emplace_back(run, rank);
    run(0);
  } catch (const std::exception& error) {
    transports[0].abort(std::make_exception_ptr(
        Error(detail::text("launch: cannot start ", workers, " threads: ", error.what()))));
  }
  for (std::thread& thread : threads) thread.join();
  if (job.failure) std::rethrow_exception(job.failure);
}

}  // namespace dlpar
