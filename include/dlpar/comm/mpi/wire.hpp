// The wire over MPI. It makes only non-blocking calls, so that every wait can have a deadline and
// hear of failures. Whichever thread waits does the polling, for all threads of its process.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include <dlpar/comm/collectives/through_leaders.hpp>
#include <dlpar/comm/mpi/closing.hpp>
#include <dlpar/comm/mpi/communicators.hpp>
#include <dlpar/comm/mpi/eager.hpp>
#include <dlpar/comm/mpi/native_collective.hpp>
#include <dlpar/comm/mpi/rendezvous.hpp>

namespace dlpar::detail::mpi {

/// Set when a job has given up on a process. Requests are then left over that point to freed
/// memory, so dlpar never lets MPI make progress again.
[[gnu::visibility("default")]] inline std::atomic<bool> lost_a_process = false;

class MpiWire final : public Wire {
 public:
  /// Collective over `parent`. It keeps `claim` for as long as it lives.
  MpiWire(MPI_Comm parent, int workers, Clock::duration deadline, std::shared_ptr<void> claim = {})
      : claim_(std::move(claim)) {
    if (lost_a_process) throw CommError(lost_earlier);
    Communicators& comms = held_->comms;
    bool lost = false;
    try {
      comms.open(parent, workers, deadline, lost);
    } catch (...) {
      if (lost) give_up();
      throw;
    }
    held_->eager.emplace(comms.eager, comms.processes);
    held_->rendezvous.emplace(comms.rendezvous, Communicators::greatest_tag());
    held_->threads.resize(2 * static_cast<std::size_t>(workers));
  }

  int process() const override { return held_->comms.process; }
  int processes() const override { return held_->comms.processes; }
  int local_process() const override { return held_->comms.local_process(); }
  bool allows_threads() const override { return held_->comms.allows_threads; }
  void attach(Job& job) override { job_ = &job; }

  std::unique_ptr<Wire> branch(std::span<const Address> members, int workers) override {
    require_mpi();
    return std::make_unique<MpiWire>(held_->comms.native(*job_, members), workers,
                                     job_->deadline());
  }

  std::shared_ptr<TwoLevels> make_levels(const Membership& whole) const override {
    return std::make_shared<ThroughLeaders>(whole);
  }

  void post(const Message& message, Address receiver) override {
    const std::lock_guard lock(mutex_);
    require_mpi();
    Mailbox& owner = job_->mailbox(message.sender);
    const int process = job_->process_of(receiver);
    EagerMessage::Header header{.sender = message.sender,
                                .receiver = receiver,
                                .size = message.size,
                                .status = {.call = message.call}};
    if (message.size > EagerMessage::room)
      header.tag = rendezvous().send(link_to(receiver), receiver, message, owner);
    eager().send(process, header, message.content, &owner);
    if (message.size > EagerMessage::room) rendezvous().move_on();
  }

  bool poll() override {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock || lost_a_process) return false;
    eager().move_sends_on();
    bool news = rendezvous().move_on();
    while (EagerMessage* const head = eager().receive()) {
      news = news || head->header.kind == EagerMessage::Kind::message;
      open(*head);
    }
    // Not beside a thread that receives: it would get the wrong pieces.
    if (job_->failed() && receiving_ == 0) drained_ = held_->sink.drain(held_->comms.rendezvous);
    return news;
  }

  void fetch(const Message& message, Address receiver, const Buffer& into, const Reduction* reduce,
             Wait wait) override {
    auto& head = *static_cast<EagerMessage*>(message.content);
    if (head.holds_data()) {
      const std::byte* const data = head.body.data();
      reduce != nullptr ? (*reduce)(into, into.data, data) : into.copy_from(data);
    } else {
      RendezvousReceiver& own = thread(receiver).rendezvous;
      guarded(
          receiver, [&] { return own.cancel(); },
          [&] {
            own.receive(held_->comms.rendezvous, link_to(message.sender), head.header.tag, into,
                        reduce, wait);
          });
    }
    const std::lock_guard lock(mutex_);
    eager().recycle(head);
  }

  void run_native(std::span<const Address> members, const NativeCall& call, Wait wait) override {
    const Address own = *std::find_if(members.begin(), members.end(),
                                      [&](Address member) { return job_->is_local(member); });
    NativeCollective& native = thread(own).native;
    guarded(
        own, [&] { return native.pending(); },
        [&] { native.run(held_->comms.native(*job_, members), call, wait); });
  }

  Address slow_receiver(Address sender) override {
    const std::lock_guard lock(mutex_);
    const Address receiver = rendezvous().receiver_awaited_by(job_->mailbox(sender));
    return receiver ? receiver : eager().receiver_awaited_by(job_->mailbox(sender));
  }

  std::optional<Status> ask(Address asker, Address peer) override {
    const std::lock_guard lock(mutex_);
    Inquiry& inquiry = thread(asker).inquiry;
    if (inquiry.peer != peer) inquiry = {peer};
    // One question at a time, or they would pile up before a process that has stopped.
    if (!inquiry.open_for) {
      inquiry.open_for = Stopwatch();
      write({.kind = EagerMessage::Kind::question,
             .sender = asker,
             .receiver = peer,
             .status = {job_->mailbox(asker).own_call()}});
    }
    const bool silent = inquiry.open_for->read() > job_->deadline() / 4;
    return silent ? std::nullopt : inquiry.answer;
  }

  void announce(const std::string& reason) noexcept override {
    const std::lock_guard lock(mutex_);
    for (int other = 0; other < processes(); ++other) {
      if (other == process()) continue;
      try {
        write({.kind = job_->stalled() ? EagerMessage::Kind::stall : EagerMessage::Kind::failure,
               .sender = {job_->failed_rank(), Lane::main},
               .receiver = {other * job_->local_ranks(), Lane::main},
               .size = std::min(std::ssize(reason), EagerMessage::room)},
              reason.data());
      } catch (...) {
        continue;  // That process is beyond reach, but the rest may not be.
      }
    }
  }

  void withdraw(Address sender) noexcept override {
    Mailbox& owner = job_->mailbox(sender);
    const auto cut_short = [&](bool entirely) {
      const std::lock_guard lock(mutex_);
      eager().disown(owner);
      rendezvous().cut_short(owner, entirely);
    };
    cut_short(false);
    if (!poll_until([&] { return !slow_receiver(sender); }, job_->deadline())) cut_short(true);
  }

  void close() noexcept override {
    if (is_finalised()) return;
    if (!job_->failed()) Closing::meet_the_others(*job_);
    sealed_ = true;
    const auto await = [&](FunctionRef<bool()> done) { return poll_until(done, job_->deadline()); };
    MPI_Comm comm = held_->comms.eager;
    if (!lost_a_process && held_->closing.collect_eager(eager(), comm, await) &&
        await([&] { return drained_; }) && held_->closing.check_all_was_read(*job_, comm, await))
      return held_->comms.free();
    job_->fail(job_->first_rank(),
               std::make_exception_ptr(CommError("a process stopped answering as the job ended")));
  }

 private:
  static constexpr const char* lost_earlier =
      "another job has lost a process, so MPI cannot be used again";

  struct Inquiry {
    Address peer = {};
    std::optional<Stopwatch> open_for = std::nullopt;
    std::optional<Status> answer = std::nullopt;
  };

  struct Thread {
    RendezvousReceiver rendezvous;
    NativeCollective native;
    Inquiry inquiry;
  };

  /// All that MPI may hold pointers to.
  struct Held {
    Communicators comms;
    std::optional<EagerChannel> eager;
    std::optional<RendezvousSender> rendezvous;
    RendezvousSink sink;
    std::vector<Thread> threads;
    Closing closing;
  };

  EagerChannel& eager() { return *held_->eager; }
  RendezvousSender& rendezvous() { return *held_->rendezvous; }
  Thread& thread(Address local) { return held_->threads[job_->local_number(local)]; }

  Link link_to(Address peer) const {
    const int other = job_->process_of(peer);
    return {other,
            held_->comms.shares_host_with(other) ? Pacing::within_host() : Pacing::between_hosts()};
  }

  void require_mpi() const {
    if (!lost_a_process) return;
    job_->throw_if_failed();
    throw CommError(lost_earlier);
  }

  /// For what is not a message of a collective.
  void write(const EagerMessage::Header& header, const void* data = nullptr) {
    if (sealed_ || lost_a_process) return;
    eager().send(job_->process_of(header.receiver), header, data, nullptr);
  }

  void open(EagerMessage& head) {
    const EagerMessage::Header& header = head.header;
    if (header.kind == EagerMessage::Kind::message) {
      return job_->mailbox(header.receiver)
          .deliver({header.sender, header.status.call, header.size, &head});
    }
    if (header.kind == EagerMessage::Kind::question) {
      write({.kind = EagerMessage::Kind::answer,
             .sender = header.receiver,
             .receiver = header.sender,
             .status = job_->status(header.receiver, header.sender, header.status.call)});
    } else if (header.kind == EagerMessage::Kind::answer) {
      Inquiry& inquiry = thread(header.receiver).inquiry;
      if (inquiry.peer == header.sender) inquiry = {header.sender, std::nullopt, header.status};
    } else {
      const std::string reason(reinterpret_cast<const char*>(head.body.data()), header.size);
      if (header.kind == EagerMessage::Kind::stall) heard_of_stall_ = true;
      job_->hear_of_failure(header.sender.rank(), reason, header.kind == EagerMessage::Kind::stall);
    }
    eager().recycle(head);
  }

  /// If `work` throws, its requests must end before the memory that they write to is freed.
  void guarded(Address own, FunctionRef<std::span<MPI_Request>()> pending,
               FunctionRef<void()> work) {
    require_mpi();
    ++receiving_;
    try {
      job_->throw_if_failed();
      work();
      --receiving_;
    } catch (...) {
      --receiving_;
      job_->fail(own.rank(), std::current_exception());
      if (lost_a_process) throw;
      const std::span<MPI_Request> requests = pending();
      poll_until([&] { return completed(requests); }, job_->deadline());
      throw;
    }
  }

  /// For winding up, when a failure is no reason to stop. Gives up on the others after `limit`.
  bool poll_until(FunctionRef<bool()> done, Clock::duration limit) noexcept {
    // A process that has missed the deadline will hardly come now.
    constexpr Clock::duration after_a_stall = std::chrono::seconds(1);
    Stopwatch waited;
    try {
      for (Backoff backoff; !lost_a_process; backoff.rest(poll(), Clock::now())) {
        if (done()) return true;
        const bool stalled = heard_of_stall_ || job_->stalled();
        note_progress();
        if (waited.read() > (stalled ? std::min(limit, after_a_stall) : limit)) break;
      }
    } catch (...) {
      job_->fail(job_->first_rank(), std::current_exception());
    }
    give_up();
    return false;
  }

  void give_up() {
    const std::lock_guard lock(mutex_);
    lost_a_process = true;
    // Still reachable, for MPI and for leak checkers alike.
    static auto* const abandoned = new std::vector<std::shared_ptr<Held>>;
    abandoned->push_back(held_);
  }

  std::shared_ptr<Held> held_ = std::make_shared<Held>();
  std::shared_ptr<void> claim_;
  Job* job_ = nullptr;
  std::mutex mutex_;
  std::atomic<int> receiving_ = 0;
  std::atomic<bool> heard_of_stall_ = false;
  bool drained_ = true;
  bool sealed_ = false;  // no more messages may be sent
};

}  // namespace dlpar::detail::mpi
