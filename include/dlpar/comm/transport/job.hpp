#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <dlpar/comm/transport/mailbox.hpp>
#include <dlpar/comm/transport/wire.hpp>
#include <dlpar/core/error.hpp>

namespace dlpar::detail {

inline std::string message_of(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const std::exception& error) {
    return error.what();
  } catch (...) {
    return "an exception of unknown type";
  }
}

inline Clock::duration checked_deadline(std::chrono::milliseconds deadline) {
  if (deadline.count() <= 0) throw Error("the deadline must be positive");
  // A century is as good as for ever, and fits the clock's finer ticks.
  constexpr std::chrono::milliseconds century = std::chrono::years(100);
  return std::min(deadline, century);
}

/// What the threads of one process share during a `launch`: their mailboxes, the wire to the other
/// processes if there are any, and the first failure. Every process has as many consecutive ranks.
class Job {
 public:
  /// A job within another says where its first worker stands on this machine.
  Job(int workers, Clock::duration deadline, std::unique_ptr<Wire> wire,
      std::optional<int> first_on_machine = std::nullopt)
      : mailboxes_(2 * static_cast<std::size_t>(workers)),
        wire_(std::move(wire)),
        deadline_(deadline),
        workers_(workers),
        first_rank_(wire_ ? wire_->process() * workers : 0),
        first_on_machine_(first_on_machine.value_or(wire_ ? wire_->local_process() * workers : 0)) {
    if (wire_) wire_->attach(*this);
  }

  int size() const { return wire_ ? wire_->processes() * workers_ : workers_; }
  int first_rank() const { return first_rank_; }
  int local_ranks() const { return workers_; }
  int rank_on_machine(Address local) const {
    return first_on_machine_ + local.rank() - first_rank_;
  }
  int process_of(Address thread) const { return thread.rank() / workers_; }
  bool is_local(Address thread) const {
    return thread.rank() >= first_rank_ && thread.rank() < first_rank_ + workers_;
  }
  Clock::duration deadline() const { return deadline_; }
  Wire* wire() const { return wire_.get(); }

  /// Numbers the threads of this process from 0.
  int local_number(Address thread) const { return thread.number() - 2 * first_rank_; }
  Mailbox& mailbox(Address local) { return mailboxes_[local_number(local)]; }
  std::span<Mailbox> mailboxes() { return mailboxes_; }

  /// A local thread that has yet to take something from `sender`.
  Address slow_receiver(Address sender) {
    for (std::size_t i = 0; i < mailboxes_.size(); ++i) {
      if (!mailboxes_[i].has_mail_from(sender)) continue;
      return {first_rank_ + static_cast<int>(i / 2), static_cast<Lane>(i % 2)};
    }
    return {};
  }

  Status status(Address local, Address asker, const Call& askers_call) {
    Mailbox& main = mailbox(local.on(Lane::main));
    Mailbox& background = mailbox(local.on(Lane::background));
    const bool left = main.left;  // First: what is unread after this stays unread.
    // The thread that is asked; or else the rank's other one, which may be holding it up.
    Address blames = mailbox(local).blames;
    if (!blames) blames = (local.lane() == Lane::main ? background : main).blames;
    return {mailbox(local).call_in_place_of(askers_call), blames, left,
            mailbox(local).has_mail_from(asker)};
  }

  /// For messages: `members` now form a pipeline of so many equal segments, or with 1 none.
  void note_segments(std::span<const Address> members, int segments) {
    const std::lock_guard lock(naming_);
    for (std::size_t i = 0; i < members.size() && (segments > 1 || !segments_.empty()); ++i) {
      segments_.erase(members[i].rank());
      if (segments > 1) segments_[members[i].rank()] = i / (members.size() / segments);
    }
  }

  /// "rank 3", or "rank 3 (pipeline stage 1)".
  std::string name_of(int rank) const {
    const std::lock_guard lock(naming_);
    const auto known = segments_.find(rank);
    return text("rank ", rank,
                known == segments_.end() ? "" : text(" (pipeline stage ", known->second, ')'));
  }

  bool failed() const { return failed_; }
  /// The rest describe the first failure, and are constant once `failed()`.
  int failed_rank() const { return failed_rank_; }
  const std::exception_ptr& failure() const { return failure_; }
  /// Whether it was a missed deadline, so that some rank may never be heard of again.
  bool stalled() const { return failed_ && stalled_; }

  /// Fails the job in every process. Only the first failure is kept.
  void fail(int rank, const std::exception_ptr& reason, bool stalled = false) noexcept {
    if (record(rank, reason, message_of(reason), stalled) && wire_) wire_->announce(reason_);
  }

  void hear_of_failure(int rank, const std::string& reason, bool stalled) {
    record(rank, std::make_exception_ptr(stopped_by(rank, reason)), reason, stalled);
  }

  void throw_if_failed() const {
    if (failed_) throw stopped_by(failed_rank_, reason_);
  }

  /// When all local ranks have left: waits for the other processes, and throws the first failure.
  void finish() {
    if (wire_) wire_->close();
    if (failed_) std::rethrow_exception(failure_);
  }

 private:
  CommError stopped_by(int rank, const std::string& reason) const {
    return CommError{text("stopped by a failure on ", name_of(rank), ": ", reason)};
  }

  bool record(int rank, const std::exception_ptr& failure, std::string reason, bool stalled) {
    const std::lock_guard lock(failing_);
    if (failed_) return false;
    failed_rank_ = rank;
    failure_ = failure;
    reason_ = std::move(reason);
    stalled_ = stalled;
    failed_ = true;
    for (Mailbox& mailbox : mailboxes_) mailbox.event.notify();
    return true;
  }

  std::vector<Mailbox> mailboxes_;
  std::unique_ptr<Wire> wire_;
  Clock::duration deadline_;
  int workers_;
  int first_rank_;
  int first_on_machine_;

  mutable std::mutex naming_;
  std::map<int, std::size_t> segments_;  // of the ranks that are in a pipeline

  std::mutex failing_;
  std::exception_ptr failure_;
  std::string reason_;
  int failed_rank_ = -1;
  bool stalled_ = false;
  std::atomic<bool> failed_ = false;
};

}  // namespace dlpar::detail
