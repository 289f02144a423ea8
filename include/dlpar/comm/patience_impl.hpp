#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <thread>

#include <dlpar/comm/patience.hpp>
#include <dlpar/comm/transport/membership.hpp>
#include <dlpar/core/compiled.hpp>
#include <dlpar/core/watchdog.hpp>

namespace dlpar::detail {

DLPAR_INLINE std::exception_ptr attempt_patiently(Group& group, FunctionRef<void()> work) {
  const Clock::duration deadline = group.membership().endpoint.job().deadline();
  const auto watched_work = [&] { run_or_exit("the disk", with_grace(deadline), work); };
  if (group.size() == 1) {
    watched_work();
    return nullptr;
  }
  std::exception_ptr failure;
  std::atomic<bool> done = false;
  Event event;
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
        event.notify();
      });
    });
    for (std::array<std::uint64_t, 1> busy{1}; busy[0] > 0; take_greatest(group, busy)) {
      event.wait_after(0, Clock::now() + deadline / 8);
      busy[0] = done ? 0 : 1;
    }
  } catch (...) {
    if (thread.joinable()) thread.join();
    throw;
  }
  thread.join();
  return failure;
}

}  // namespace dlpar::detail
