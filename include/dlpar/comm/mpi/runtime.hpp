// Starts MPI for `launch` if the program has not, and then also ends it when the program exits.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <memory>
#include <thread>

#include <dlpar/comm/mpi/wire.hpp>
#include <dlpar/comm/transport/launcher.hpp>

namespace dlpar::detail::mpi {

/// For the two calls of MPI that wait for other processes and cannot be left early: if `call` takes
/// longer than `limit`, the process ends, and its launcher ends the rest.
inline void or_exit(Clock::duration limit, int status, const char* complaint,
                    FunctionRef<void()> call) {
  std::promise<void> returned;
  std::thread watchdog([&, done = returned.get_future()] {
    if (done.wait_for(limit) == std::future_status::ready) return;
    std::fputs(complaint, stderr);
    std::fflush(nullptr);
    std::_Exit(status);
  });
  call();
  returned.set_value();
  watchdog.join();
}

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
    or_exit(std::chrono::seconds(10), status, "", [] { MPI_Finalize(); });
  } else {
    MPI_Finalize();  // No deadline: another process may have work of its own to finish.
  }
}

inline void start_mpi(Clock::duration deadline) {
  or_exit(deadline, EXIT_FAILURE,
          "dlpar: the other processes did not reach launch before the deadline\n", [] {
            int provided = 0;
            MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &provided);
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
    if (launcher.tasks == 1) return nullptr;
    throw Error("launch: MPI has been finalised");
  }
  if (!is_initialised()) {
    if (launcher.tasks == 1) return nullptr;
    start_mpi(deadline);
  }
  int processes = 0;
  check(MPI_Comm_size(MPI_COMM_WORLD, &processes));
  if (processes > 1) {
    return std::make_unique<MpiWire>(MPI_COMM_WORLD, workers, deadline,
                                     std::make_shared<WorldJob>());
  }
  if (launcher.tasks == 1) return nullptr;
  throw Error(text("launch: this is one of ", launcher.tasks, " tasks (", launcher.variable,
                   "), but MPI sees no others. Start it with the launcher of the MPI that it was "
                   "built with, or give srun the right --mpi"));
}

[[gnu::used]] inline const bool registered = (connect_processes = &connect_world, true);

}  // namespace dlpar::detail::mpi
