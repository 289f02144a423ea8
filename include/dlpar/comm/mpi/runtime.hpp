// Starts MPI for `launch` if the program has not, and then also ends it when the program exits.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <memory>

#include <dlpar/comm/mpi/wire.hpp>
#include <dlpar/comm/transport/launcher.hpp>
#include <dlpar/core/watchdog.hpp>

namespace dlpar::detail::mpi {

/// A job on `MPI_COMM_WORLD`, of which there is at most one at a time.
class WorldJob {
 public:
  WorldJob() {
    if (!running.exchange(true)) return;
    throw Error(
        "launch: another launch across processes is running; for workers within this "
        "process, set across_processes = false");
  }
  WorldJob(const WorldJob&) = delete;
  WorldJob& operator=(const WorldJob&) = delete;
  ~WorldJob() { running = false; }

  static inline std::atomic<bool> running = false;
};

inline void end_mpi(int status) {
  if (is_finalised()) return;
  if (lost_a_process || WorldJob::running) {
    std::fflush(nullptr);
    MPI_Abort(MPI_COMM_WORLD, status != 0 ? status : EXIT_FAILURE);
  } else if (status != 0) {
    // If the others have not failed too, they are waiting for this one somewhere else.
    Stopwatch waited;
    run_watched([] { MPI_Finalize(); },
                [&] {
                  if (waited.read() > std::chrono::seconds(10)) end_process("", status);
                });
  } else {
    MPI_Finalize();  // No deadline: another process may have work of its own to finish.
  }
}

inline void start_mpi(Clock::duration deadline) {
  Stopwatch waited;
  int provided = 0;
  run_watched([&] { MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &provided); },
              [&] {
                if (waited.read() > deadline)
                  end_process("the other processes did not reach launch before the deadline");
              });
#ifdef __GLIBC__
  on_exit([](int status, void* /*argument*/) { end_mpi(status); }, nullptr);
#else
  std::atexit([] { end_mpi(0); });
#endif
}

inline std::unique_ptr<Wire> connect_world(int workers, Clock::duration deadline) {
  const Launcher launcher = find_launcher();
  if (is_finalised()) {
    if (launcher.is_alone()) return nullptr;
    throw Error("launch: MPI has been finalised");
  }
  if (!is_initialised()) {
    if (launcher.is_alone()) return nullptr;
    refuse_foreign(launcher);
    start_mpi(deadline);
  }
  int processes = 0;
  check(MPI_Comm_size(MPI_COMM_WORLD, &processes));
  if (processes > 1) {
    return std::make_unique<MpiWire>(MPI_COMM_WORLD, workers, deadline,
                                     std::make_shared<WorldJob>());
  }
  refuse_foreign(launcher);
  if (launcher.tasks == 1) return nullptr;
  throw Error(text(launcher.situation(),
                   ", but MPI sees no others. Start it with the launcher of the MPI that it was "
                   "built with, or give srun the right --mpi"));
}

[[gnu::used]] inline const bool registered = (connect_processes = &connect_world, true);

}  // namespace dlpar::detail::mpi
