// A wire carries messages between the processes of a job. MPI's is the only one; the rest of the
// library knows it by this interface, and so needs no MPI.
#pragma once

#include <algorithm>
#include <chrono>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <thread>

#include <dlpar/comm/collectives/calls.hpp>
#include <dlpar/comm/transport/mailbox.hpp>

namespace dlpar::detail {

class Job;
struct Membership;
class TwoLevels;

/// Returns when the condition holds, or throws. It polls the wire meanwhile.
using Wait = FunctionRef<void(FunctionRef<bool()>)>;

/// Messages between two threads keep their order. Several threads may call it at once.
class Wire {
 public:
  virtual ~Wire() = default;

  virtual int process() const = 0;
  virtual int processes() const = 0;
  /// Among the processes of this machine.
  virtual int local_process() const = 0;
  /// Whether a thread other than the one that made it may use it, in every process.
  virtual bool allows_threads() const = 0;
  virtual void attach(Job& job) = 0;
  /// Collective among `members`, one thread of each of their processes, which have just met: a wire
  /// between those processes for another job, with `workers` in each.
  virtual std::unique_ptr<Wire> branch(std::span<const Address> members, int workers) = 0;
  /// For a group with several threads in each of several processes.
  virtual std::shared_ptr<TwoLevels> make_levels(const Membership& whole) const = 0;

  /// Returns at once, and keeps the sender's `unreleased` above zero while it needs `bytes`.
  virtual void post(const Message& message, Address receiver) = 0;
  /// Moves messages on, and into their mailboxes. Returns whether any data has moved.
  virtual bool poll() = 0;
  /// Copies or reduces the data of a message that it has delivered.
  virtual void fetch(const Message& message, Address receiver, const Buffer& into,
                     const Reduction* reduce, Wait wait) = 0;
  /// `members` are of different processes, and are all known to be in this call.
  virtual void run_native(std::span<const Address> members, const NativeCall& call, Wait wait) = 0;

  /// A thread that has yet to take something from `sender`.
  virtual Address slow_receiver(Address sender) = 0;
  /// Asks `peer`, and returns its answer to the last asking. Empty if it does not answer.
  virtual std::optional<Status> ask(Address asker, Address peer) = 0;

  /// Tells the other processes that the job has failed.
  virtual void announce(const std::string& reason) noexcept = 0;
  /// After a failure: returns when the buffers that `sender` has posted may be freed.
  virtual void withdraw(Address sender) noexcept = 0;
  /// Collective, when all local ranks have left. What goes wrong becomes the job's failure.
  virtual void close() noexcept = 0;
};

/// Joins the processes that a launcher has started, or returns null if there are no others.
using Connect = std::unique_ptr<Wire> (*)(int workers, Clock::duration deadline);

/// Set by linking `dlpar::mpi`. It is visible so that shared libraries have the same one.
[[gnu::visibility("default")]] inline Connect connect_processes = nullptr;

/// Paces a loop that polls, since a wire cannot wake a sleeper. It spins while there is news, and
/// then sleeps for an eighth of the silence at a time, which lengthens a wait by no more than that.
class Backoff {
 public:
  void rest(bool news, Clock::time_point now) {
    if (news) last_news_ = now;
    const Clock::duration silence = now - last_news_;
    if (silence <= longest_busy_spin || (silence <= longest_spin && yield_if_cheap())) return;
    std::this_thread::sleep_for(std::min<Clock::duration>(silence / 8, longest_sleep));
  }

 private:
  static constexpr auto longest_busy_spin = std::chrono::microseconds(5);
  static constexpr auto longest_spin = std::chrono::microseconds(500);
  static constexpr auto longest_sleep = std::chrono::milliseconds(1);

  Clock::time_point last_news_ = Clock::now();
};

}  // namespace dlpar::detail
