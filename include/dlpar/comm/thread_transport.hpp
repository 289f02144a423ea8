// Ranks as threads of one process. A message is only a pointer: the receiver reads, or reduces,
// straight from the sender's buffer and then releases it.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include <dlpar/comm/transport.hpp>
#include <dlpar/core/doorbell.hpp>
#include <dlpar/core/error.hpp>

namespace dlpar::detail {

class ThreadTransport;

/// What the threads of one `launch` share.
struct ThreadJob {
  Clock::duration deadline;
  std::vector<ThreadTransport*> ranks = {};
  std::atomic<int> failed_rank = -1;
  std::exception_ptr failure = nullptr;  ///< Set before `failed_rank`, and never again.
  std::mutex failing = {};
};

class ThreadTransport final : public Transport {
 public:
  /// Joins `job` as its next rank, before any thread starts.
  ThreadTransport(ThreadJob& job, int size) : job_(job), rank_(static_cast<int>(job.ranks.size())) {
    job.ranks.push_back(this);
    inbox_.reserve(2 * static_cast<std::size_t>(size));
  }

  void begin(const Call& call) override {
    throw_if_failed();
    const std::lock_guard lock(mutex_);
    call_ = call;
  }

  void post(int peer, std::span<const std::byte> bytes) override {
    ThreadTransport& receiver = *job_.ranks[peer];
    {
      const std::lock_guard lock(receiver.mutex_);
      receiver.inbox_.push_back({rank_, call_, bytes});
      ++unreleased_;
    }
    receiver.bell_.ring();
  }

  void receive(int peer, Index bytes, FunctionRef<void(const std::byte*)> consume) override {
    Message message;
    wait([&] { return take(peer, message); }, [&] { return peer; });
    ThreadTransport& sender = *job_.ranks[peer];
    try {
      if (message.call != call_) throw_disagreement(peer, message.call);
      if (std::ssize(message.bytes) != bytes) {
        throw CommError(text("in ", call_, ", rank ", rank_, " expects ", bytes, " bytes but rank ",
                             peer, " sends ", message.bytes.size()));
      }
      consume(message.bytes.data());
    } catch (...) {
      // In this order: the sender must not take the release for a success, and two ranks that
      // fail at once must not wait for each other's release.
      announce(std::current_exception());
      sender.release();
      withdraw();
      throw;
    }
    sender.release();
  }

  void flush() override {
    wait([&] { return unreleased_ == 0; }, [&] { return slow_receiver(); });
    throw_if_failed();
  }

  void abort(std::exception_ptr reason) noexcept override {
    announce(reason);
    withdraw();
  }

  /// This rank's work is over; whoever still waits for it waits in vain.
  void leave() { left_ = true; }

 private:
  struct Message {
    int sender = 0;
    Call call;
    std::span<const std::byte> bytes;
  };

  /// How often a stuck rank looks for the reason.
  static constexpr auto patience = std::chrono::milliseconds(20);
  static constexpr int nobody = -1;

  bool take(int peer, Message& message) {
    const std::lock_guard lock(mutex_);
    const auto found = std::find_if(inbox_.begin(), inbox_.end(), [&](const Message& candidate) {
      return candidate.sender == peer && candidate.call.group == call_.group;
    });
    if (found == inbox_.end()) return false;
    message = *found;
    inbox_.erase(found);
    return true;
  }

  void release() {
    if (--unreleased_ == 0) bell_.ring();
  }

  /// A rank that has yet to take a message of ours.
  int slow_receiver() const {
    for (ThreadTransport* other : job_.ranks) {
      const std::lock_guard lock(other->mutex_);
      for (const Message& message : other->inbox_) {
        if (message.sender == rank_) return other->rank_;
      }
    }
    return nobody;
  }

  void wait(FunctionRef<bool()> done, FunctionRef<int()> awaited) {
    std::optional<Clock::time_point> start;
    try {
      for (auto seen = bell_.rings(); !done(); seen = bell_.rings()) {
        throw_if_failed();
        const auto now = Clock::now();
        if (!start) start = now;
        if (bell_.wait_after(seen, now + patience)) continue;
        const int peer = waits_for_ = awaited();
        if (peer == nobody) continue;
        // It may have done its part just before it left, so look again afterwards.
        if (job_.ranks[peer]->left_ && bell_.rings() == seen && awaited() == peer) {
          throw CommError(text("rank ", peer, " has finished, but rank ", rank_,
                               " waits for it in ", call_,
                               "; every rank must make every collective call"));
        }
        diagnose(peer, Clock::now() - *start);
      }
    } catch (...) {
      abort(std::current_exception());
      throw;
    }
    if (start) waits_for_ = nobody;
  }

  /// Throws if `peer` is in another call, or the deadline has passed.
  void diagnose(int peer, Clock::duration waited) const {
    const Call theirs = job_.ranks[peer]->current_call();
    if (theirs.group == call_.group && theirs.number == call_.number && theirs != call_) {
      throw_disagreement(peer, theirs);
    }
    if (waited < job_.deadline) return;
    // The rank to blame is at the end of the queue.
    for (std::size_t hop = 0; hop < job_.ranks.size(); ++hop) {
      const int next = job_.ranks[peer]->waits_for_;
      if (next == nobody || next == rank_) break;
      peer = next;
    }
    throw CommError(text("rank ", rank_, " waited for rank ", peer, " in ", call_,
                         " until the deadline of ",
                         std::chrono::duration<double>(job_.deadline).count(), " s"));
  }

  Call current_call() {
    const std::lock_guard lock(mutex_);
    return call_;
  }

  [[noreturn]] void throw_disagreement(int peer, const Call& theirs) const {
    throw CommError(text("ranks disagree: rank ", rank_, " is in ", call_, ", but rank ", peer,
                         " is in ", theirs));
  }

  void throw_if_failed() const {
    const int failed = job_.failed_rank;
    if (failed == nobody) return;
    try {
      std::rethrow_exception(job_.failure);
    } catch (const std::exception& error) {
      throw CommError(text("stopped by a failure on rank ", failed, ": ", error.what()));
    } catch (...) {
      throw CommError(text("stopped by a failure on rank ", failed));
    }
  }

  void announce(const std::exception_ptr& reason) {
    const std::lock_guard lock(job_.failing);
    if (job_.failed_rank != nobody) return;
    job_.failure = reason;
    job_.failed_rank = rank_;
    for (ThreadTransport* other : job_.ranks) other->bell_.ring();
  }

  /// Unwinding frees our buffers, so nobody may be reading them by then.
  void withdraw() {
    if (unreleased_ == 0) return;
    for (ThreadTransport* other : job_.ranks) {
      const std::lock_guard lock(other->mutex_);
      unreleased_ -= static_cast<Index>(std::erase_if(
          other->inbox_, [&](const Message& message) { return message.sender == rank_; }));
    }
    bell_.wait_for([&] { return unreleased_ == 0; });
  }

  Doorbell bell_;
  ThreadJob& job_;
  std::mutex mutex_;  // for inbox_, and for call_ when others read it
  std::vector<Message> inbox_;
  Call call_;
  std::atomic<Index> unreleased_ = 0;
  int rank_;
  std::atomic<int> waits_for_ = nobody;
  std::atomic<bool> left_ = false;
};

}  // namespace dlpar::detail
