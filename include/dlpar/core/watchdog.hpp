// Deadlines for waits within a process. A thread that is stuck can neither be stopped nor be left
// behind with memory that it has borrowed, so these end the process, and say what was waited for.
// They count from the last sign of progress, so work that is only slow never meets them.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <string>
#include <thread>
#include <utility>

#include <dlpar/core/deadline.hpp>
#include <dlpar/core/error.hpp>
#include <dlpar/core/function_ref.hpp>
#include <dlpar/core/stopwatch.hpp>

namespace dlpar::detail {

/// Ending the process cannot be caught, so however short a job's deadline is, that is not hurried.
inline Clock::duration with_grace(Clock::duration deadline) {
  return std::max<Clock::duration>(deadline, std::chrono::seconds(10));
}

[[noreturn, gnu::cold]] inline void end_process(const std::string& complaint,
                                                int status = EXIT_FAILURE) noexcept {
  // The streams may lead to the very disk that hangs.
  std::thread([status] {
    std::this_thread::sleep_for(std::chrono::seconds(2));
    std::_Exit(status);
  }).detach();
  if (!complaint.empty()) std::fprintf(stderr, "dlpar: %s\n", complaint.c_str());
  std::fflush(nullptr);
  std::_Exit(status);
}

/// The signs of life of a thread, or of several, for another that waits for them.
class Pulse {
 public:
  void beat() { beats_.fetch_add(1, std::memory_order_relaxed); }
  std::uint64_t beats() const { return beats_.load(std::memory_order_relaxed); }

  /// The file that is being read or written, or null.
  void set_file(const char* path) {
    const std::lock_guard lock(mutex_);
    file_ = path;
  }

  bool is_in_file_call() const {
    const std::lock_guard lock(mutex_);
    return file_ != nullptr;
  }

  /// For when a wait for `what` has lasted `limit`.
  std::string complaint(const char* what, Clock::duration limit) const {
    const std::lock_guard lock(mutex_);
    return text(file_ != nullptr ? text(file_, ": ") : "", "waited for ", what,
                " until the deadline of ", in_seconds(limit), " s, without any progress");
  }

 private:
  std::atomic<std::uint64_t> beats_ = 0;
  mutable std::mutex mutex_;
  const char* file_ = nullptr;
};

/// While it lives, the thread that made it shows its progress on `pulse`, if there is one, and
/// waits for threads of its own until `deadline`.
class Watched {
 public:
  explicit Watched(Pulse* pulse, Clock::duration deadline = Watched::deadline())
      : outer_(std::exchange(current(), {pulse, deadline})) {}
  Watched(const Watched&) = delete;
  Watched& operator=(const Watched&) = delete;
  ~Watched() { current() = outer_; }

  // Of the calling thread.
  static Pulse* pulse() { return current().pulse; }
  static Clock::duration deadline() { return current().deadline; }
  static void set_deadline(Clock::duration deadline) { current().deadline = deadline; }

 private:
  struct Terms {
    Pulse* pulse;
    Clock::duration deadline;
  };

  static Terms& current() {
    static thread_local Terms terms{nullptr, default_deadline};
    return terms;
  }

  Terms outer_;
};

/// Also for each look of a wait that has a deadline of its own.
inline void note_progress() {
  if (Pulse* const pulse = Watched::pulse()) pulse->beat();
}

/// Stands around one system call on a file, whose return is progress.
class FileCall {
 public:
  explicit FileCall(const char* path) {
    if (pulse_ != nullptr) pulse_->set_file(path);
  }
  FileCall(const FileCall&) = delete;
  FileCall& operator=(const FileCall&) = delete;
  ~FileCall() {
    if (pulse_ == nullptr) return;
    pulse_->set_file(nullptr);
    pulse_->beat();
  }

 private:
  Pulse* pulse_ = Watched::pulse();
};

/// The time since a pulse last beat. It is read as often as a `Stopwatch`.
class Silence {
 public:
  Clock::duration of(const Pulse& pulse) {
    const std::uint64_t beats = pulse.beats();
    if (std::exchange(seen_, beats) != beats) stopwatch_ = {};
    return stopwatch_.read();
  }

 private:
  std::uint64_t seen_ = 0;
  Stopwatch stopwatch_;
};

/// Waits for `what`, the threads behind `pulse`. `is_done` waits for them until the time that it is
/// given. They may be silent for `allowance` beyond the calling thread's deadline.
inline void await_or_exit(const char* what, const Pulse& pulse,
                          FunctionRef<bool(Clock::time_point)> is_done,
                          Clock::duration allowance = {}) {
  const Clock::duration limit = with_grace(Watched::deadline());
  for (Silence silence; !is_done(Clock::now() + Stopwatch::interval); note_progress()) {
    if (silence.of(pulse) > limit + allowance) end_process(pulse.complaint(what, limit));
  }
}

/// Runs `work` on this thread, while another calls `look` often enough to read a `Stopwatch`.
inline void run_watched(FunctionRef<void()> work, FunctionRef<void()> look) {
  std::mutex mutex;
  std::condition_variable ended;
  bool is_over = false;
  std::thread watchdog([&] {
    std::unique_lock lock(mutex);
    while (!ended.wait_for(lock, 5 * Stopwatch::interval, [&] { return is_over; })) look();
  });
  const auto dismiss = [&] {
    {
      const std::lock_guard lock(mutex);
      is_over = true;
    }
    ended.notify_one();
    watchdog.join();
  };
  try {
    work();
  } catch (...) {
    dismiss();
    throw;
  }
  dismiss();
}

/// Runs `work`, which waits for `what` in calls that cannot be left early.
inline void run_or_exit(const char* what, Clock::duration limit, FunctionRef<void()> work) {
  Pulse pulse;
  Silence silence;
  Pulse* const outer = Watched::pulse();
  const Watched watched(&pulse);
  run_watched(work, [&] {
    if (silence.of(pulse) > limit) end_process(pulse.complaint(what, limit));
    if (outer != nullptr) outer->beat();
  });
}

}  // namespace dlpar::detail
