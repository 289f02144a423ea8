#pragma once

#include <atomic>
#include <exception>
#include <thread>
#include <utility>
#include <vector>

#include <dlpar/core/doorbell.hpp>
#include <dlpar/core/error.hpp>
#include <dlpar/core/function_ref.hpp>
#include <dlpar/core/partition.hpp>
#include <dlpar/core/watchdog.hpp>

namespace dlpar::detail {

/// The threads of one worker. Kernels give each thread its own outputs and never split a sum, so
/// results do not depend on the size of the team.
class Team {
 public:
  using Task = FunctionRef<void(Range items, int thread)>;

  /// `name` is for the message, should one of them get stuck.
  explicit Team(int size, const char* name = "a worker's own threads") : name_(name), size_(size) {
    if (size < 1) throw Error(text("threads must be positive, not ", size));
    failures_.resize(size);
    try {
      for (int thread = 1; thread < size; ++thread) {
        helpers_.emplace_back([this, thread] { serve(thread); });
      }
    } catch (...) {
      dismiss();
      throw;
    }
  }

  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team() { dismiss(); }

  int size() const { return size_; }

  /// Deals [0, count) to the threads and waits for them. Inside a task it runs on the spot.
  void split(Index count, Task task) {
    if (count == 0) return;
    if (size_ == 1 || count == 1 || task_) return task({0, count}, 0);

    task_ = task;
    shares_ = {count, size_};
    unfinished_ = size_ - 1;
    start_.ring();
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
      start_.wait_for([&] { return start_.rings() >= round; });
      if (dismissed_) return;
      run_share(thread);
      if (--unfinished_ == 0) done_.ring();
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
    start_.ring();
    for (auto& helper : helpers_) helper.join();
  }

  Doorbell start_;
  Doorbell done_;
  Pulse pulse_;  // of the helpers
  const char* name_;
  Task task_;
  Partition shares_;
  std::vector<std::exception_ptr> failures_;
  std::vector<std::thread> helpers_;
  std::atomic<int> unfinished_ = 0;
  int size_;
  bool dismissed_ = false;
};

}  // namespace dlpar::detail
