#pragma once

#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include <dlpar/comm/group.hpp>
#include <dlpar/comm/transport/membership.hpp>
#include <dlpar/core/watchdog.hpp>

namespace dlpar::detail {

/// A worker's second thread. It runs tasks that communicate on the background lane, in the order
/// in which they are posted, and sleeps when it has none.
class CommunicationThread {
 public:
  static bool is_possible(Group& group) {
    const Wire* const wire = group.membership().endpoint.job().wire();
    return wire == nullptr || wire->allows_threads();
  }

  /// `purpose` is for the error, if MPI does not allow a second thread.
  CommunicationThread(Group& group, const char* purpose)
      : lane_(group.membership().endpoint.job(),
              group.membership().endpoint.address().on(Lane::background)) {
    if (!is_possible(group)) {
      throw Error(text(purpose, " needs MPI to be initialised with MPI_THREAD_MULTIPLE"));
    }
    thread_ = std::thread([this] { work(); });
  }

  CommunicationThread(const CommunicationThread&) = delete;
  CommunicationThread& operator=(const CommunicationThread&) = delete;

  /// Tasks are left over only when the job has failed, and then they end at once.
  ~CommunicationThread() {
    change([&] { closing_ = true; });
    await(posted_);
    thread_.join();
  }

  /// Returns a ticket for `wait`. A task that captures two words or fewer allocates nothing.
  Index post(std::function<void()> task) {
    change([&] {
      tasks_.push_back(std::move(task));
      ++posted_;
    });
    return posted_;
  }

  /// Returns when that task and all before it are done, or throws what one of them threw.
  void wait(Index ticket) {
    await(ticket);
    const std::lock_guard lock(mutex_);
    if (failure_) std::rethrow_exception(failure_);
  }

  /// For as many tasks as ever wait at once.
  void reserve(std::size_t tasks) {
    change([&] { tasks_.reserve(tasks); });
  }

 private:
  /// A task's waits for other ranks have their own deadline, and count as progress here.
  void await(Index ticket) {
    await_or_exit("a worker's communication thread", pulse_, [&](Clock::time_point until) {
      std::unique_lock lock(mutex_);
      return changed_.wait_until(lock, until, [&] { return done_ >= ticket; });
    });
  }

  void change(FunctionRef<void()> how) {
    {
      const std::lock_guard lock(mutex_);
      how();
    }
    changed_.notify_all();
  }

  void work() {
    const Watched watched(&pulse_, lane_.job().deadline());
    std::unique_lock lock(mutex_);
    while (true) {
      changed_.wait(lock, [&] { return closing_ || done_ < posted_; });
      if (done_ == posted_) return;
      const std::function<void()> task = std::move(tasks_.front());
      tasks_.erase(tasks_.begin());
      if (!failure_) {
        lock.unlock();
        const std::exception_ptr failure = attempt(task);
        lock.lock();
        failure_ = failure;
      }
      ++done_;
      note_progress();
      changed_.notify_all();
    }
  }

  std::exception_ptr attempt(const std::function<void()>& task) {
    std::atomic<bool>& in_use = lane_.job().mailbox(lane_.address()).in_use;
    try {
      if (in_use.exchange(true)) {
        throw Error(
            "two trainers or searches of one worker cannot communicate in the background at once");
      }
      task();
      in_use = false;
      return nullptr;
    } catch (...) {
      lane_.abort(std::current_exception());
      return std::current_exception();
    }
  }

  Endpoint lane_;
  Pulse pulse_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::function<void()>> tasks_;  // that have not begun
  Index posted_ = 0;
  Index done_ = 0;
  std::exception_ptr failure_;
  bool closing_ = false;
  std::thread thread_;
};

}  // namespace dlpar::detail
