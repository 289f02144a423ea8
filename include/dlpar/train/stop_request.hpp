#pragma once

#include <signal.h>  // NOLINT(modernize-deprecated-headers): sigaction is POSIX's

#include <atomic>
#include <initializer_list>
#include <memory>

#include <dlpar/core/error.hpp>

namespace dlpar {

/// Asks `fit` to save and return after the step that is under way. It is enough that one worker's
/// is made. Copies share the request, and any thread may make it.
class StopRequest {
 public:
  /// One that these signals make. It replaces their handlers for the rest of the process; but a
  /// second Ctrl-C ends the process as usual. Call it before `launch`.
  static StopRequest on_signals(std::initializer_list<int> signals = {SIGINT, SIGTERM, SIGUSR1}) {
    struct sigaction action{};
    action.sa_handler = [](int /*signal*/) { signalled = true; };
    for (const int signal : signals) {
      // Not for the others: `timeout` and batch systems may send them twice.
      action.sa_flags = static_cast<int>(SA_RESTART | (signal == SIGINT ? SA_RESETHAND : 0));
      if (sigaction(signal, &action, nullptr) != 0)
        throw Error(detail::text("signal ", signal, " cannot be caught"));
    }
    StopRequest request;
    request.made_ = {request.made_, &signalled};
    return request;
  }

  void make() const { *made_ = true; }
  bool is_made() const { return *made_; }

 private:
  static inline std::atomic<bool> signalled = false;

  std::shared_ptr<std::atomic<bool>> made_ = std::make_shared<std::atomic<bool>>(false);
};

}  // namespace dlpar
