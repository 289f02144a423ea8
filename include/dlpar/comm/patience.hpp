// Work that may take longer than the deadline, such as writing to a slow disk.
#pragma once

#include <array>
#include <atomic>
#include <exception>
#include <thread>

#include <dlpar/comm/agreement.hpp>
#include <dlpar/core/watchdog.hpp>

namespace dlpar::detail {

/// Collective: like `fail_together`, however long `work` takes on any rank. It runs on another
/// thread, while this one tells the other ranks that it is alive. If it reads and writes nothing
/// for a whole deadline, the disk hangs, and the process ends.
template <std::derived_from<Error> Failure>
void work_patiently(Group& group, FunctionRef<void()> work) {
  const Clock::duration deadline = group.membership().endpoint.job().deadline();
  const auto watched_work = [&] { run_or_exit("the disk", with_grace(deadline), work); };
  if (group.size() == 1) return watched_work();
  std::exception_ptr failure;
  std::atomic<bool> done = false;
  Doorbell bell;
  std::thread thread;
  try {
    group.abort_on_failure([&] {
      thread = std::thread([&] {
        try {
          watched_work();
        } catch (...) {
          failure = std::current_exception();
        }
        done = true;
        bell.ring();
      });
    });
    for (std::array busy{1}; busy[0] > 0; Butterfly::all_reduce(group, busy)) {
      bell.wait_after(0, Clock::now() + deadline / 8);
      busy[0] = done ? 0 : 1;
    }
  } catch (...) {
    if (thread.joinable()) thread.join();
    throw;
  }
  thread.join();
  fail_together<Failure>(group, [&] {
    if (failure) std::rethrow_exception(failure);
  });
}

}  // namespace dlpar::detail
