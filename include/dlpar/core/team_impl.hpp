#pragma once

#include <atomic>
#include <exception>
#include <thread>
#include <vector>

#include <dlpar/core/compiled.hpp>
#include <dlpar/core/error.hpp>
#include <dlpar/core/event.hpp>
#include <dlpar/core/partition.hpp>
#include <dlpar/core/subnormals.hpp>
#include <dlpar/core/team.hpp>
#include <dlpar/core/watchdog.hpp>

namespace dlpar::detail {

class Team::Threads {
 public:
  Threads(int size, const char* name) : name_(name), failures_(size), size_(size) {
    try {
      for (int thread = 1; thread < size; ++thread) {
        helpers_.emplace_back([this, thread] { serve(thread); });
      }
    } catch (...) {
      dismiss();
      throw;
    }
  }

  Threads(const Threads&) = delete;
  Threads& operator=(const Threads&) = delete;
  ~Threads() { dismiss(); }

  bool are_busy() const { return static_cast<bool>(task_); }

  void split(Index count, Task task) {
    task_ = task;
    flushes_ = FlushSubnormals::is_on();
    shares_ = {count, size_};
    unfinished_ = size_ - 1;
    start_.notify();
    const Clock::time_point start = Clock::now();
    run_share(0);
    if (unfinished_ > 0) await_helpers(Clock::now() - start);
    task_ = {};

    std::exception_ptr first;
    for (auto& failure : failures_) {
      if (failure && !first) first = failure;
      failure = nullptr;
    }
    if (first) std::rethrow_exception(first);
  }

 private:
  /// A kernel shows no progress, but no share of it is larger than the first, which took
  /// `own_time`.
  void await_helpers(Clock::duration own_time) {
    const auto are_done = [&](Clock::time_point until) {
      return done_.wait_until(until, [&] { return unfinished_ == 0; });
    };
    await_or_exit(name_, pulse_, are_done, size_ * own_time);
  }

  void serve(int thread) {
    const Watched watched(&pulse_);
    for (std::uint64_t round = 1;; ++round) {
      start_.wait_for([&] { return start_.count() >= round; });
      if (dismissed_) return;
      const FlushSubnormals as_the_caller(flushes_);
      run_share(thread);
      if (--unfinished_ == 0) done_.notify();
    }
  }

  void run_share(int thread) {
    try {
      if (!shares_[thread].empty()) task_(shares_[thread], thread);
    } catch (...) {
      failures_[thread] = std::current_exception();
    }
  }

  void dismiss() {
    dismissed_ = true;
    start_.notify();
    for (auto& helper : helpers_) helper.join();
  }

  Event start_;
  Event done_;
  Pulse pulse_;  // of the helpers
  const char* name_;
  Task task_;
  Partition shares_;
  std::vector<std::exception_ptr> failures_;
  std::vector<std::thread> helpers_;
  std::atomic<int> unfinished_ = 0;
  int size_;
  bool flushes_ = false;
  bool dismissed_ = false;
};

DLPAR_INLINE Team::Team(int size, const char* name) : size_(size) {
  if (size < 1) throw Error(text("threads must be positive, not ", size));
  if (size > 1) threads_ = std::make_unique<Threads>(size, name);
}

DLPAR_INLINE Team::~Team() = default;

DLPAR_INLINE void Team::split(Index count, Task task) {
  if (count == 0) return;
  if (size_ == 1 || count == 1 || threads_->are_busy()) return task({0, count}, 0);
  threads_->split(count, task);
}

}  // namespace dlpar::detail
