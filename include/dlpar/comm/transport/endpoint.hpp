#pragma once

#include <chrono>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>

#include <dlpar/comm/transport/device_port.hpp>
#include <dlpar/comm/transport/job.hpp>
#include <dlpar/core/watchdog.hpp>

namespace dlpar::detail {

/// How one thread sends and receives, within its process or beyond. It knows nothing of the
/// algorithms above it. Every wait has a deadline, and throws `CommError` if the job has failed.
/// After any exception the owner must call `abort`, before it frees what it has posted.
class Endpoint {
 public:
  Endpoint(Job& job, Address address)
      : job_(&job), own_(&job.mailbox(address)), address_(address) {}

  Job& job() const { return *job_; }
  Address address() const { return address_; }

  /// Lets it work on buffers on the device of `stream`, if there is one. Copies share that.
  void attach(DeviceStream* stream) {
    port_ = stream != nullptr ? std::make_shared<DevicePort>(*stream) : nullptr;
  }

  DevicePort& port() const {
    if (!port_)
      throw Error("the buffer is on a device, but the group has no stream; see Group::use");
    return *port_;
  }

  bool& in_call() { return own_->in_call; }

  void begin(const Call& call) {
    throw_if_failed();
    own_->begin(call);
  }

  /// Returns at once; `buffer` must stay as it is until `flush` or `abort` returns.
  void post(Address peer, Buffer buffer) {
    const bool local = job_->is_local(peer);
    if (buffer.on_device && !local) buffer = port().stage(buffer);
    if (buffer.on_device) port().offer();
    const Message message{address_, own_->own_call(), buffer.bytes(), buffer.data,
                          buffer.on_device ? &port() : nullptr};
    count(buffer);
    if (!local) return job_->wire()->post(message, peer);
    ++own_->unreleased;
    job_->mailbox(peer).deliver(message);
  }

  /// Copies the next message from `peer`, or reduces it `into` what is there.
  void receive(Address peer, const Buffer& into, const Reduction* reduce) {
    if (job_->is_local(peer)) {
      return borrow(peer, into, [&](const Message& message) {
        const auto* const bytes = static_cast<const std::byte*>(message.content);
        if (into.on_device) return port().take(*message.device, bytes, into, reduce);
        reduce != nullptr ? (*reduce)(into, into.data, bytes) : into.copy_from(bytes);
      });
    }
    const Message message = take(peer);
    check(message, into);
    const auto fetch = [&](const Buffer& host, const Reduction* how) {
      job_->wire()->fetch(message, address_, host, how,
                          [&](FunctionRef<bool()> done) { wait_for_transfer(peer, done); });
    };
    if (!into.on_device) return fetch(into, reduce);
    port().land(into, reduce, [&](const Buffer& host) { fetch(host, nullptr); });
  }

  /// Lets `change` overwrite the buffer, as long as `like`, that a local `peer` has posted.
  /// That counts as a message back.
  void rewrite(Address peer, const Buffer& like, FunctionRef<void(std::byte*)> change) {
    borrow(peer, like,
           [&](const Message& message) { change(static_cast<std::byte*>(message.content)); });
    count(like);
  }

  /// Waits for a message from anyone in the group. `overdue` is blamed if none comes.
  Address next_sender(Address overdue) {
    const auto in_group = [&](const Message& m) { return m.call.group == own_->own_call().group; };
    Address sender;
    wait(
        For::message, [&] { return static_cast<bool>(sender = own_->find(in_group).sender); },
        [&] { return overdue; });
    return sender;
  }

  /// Waits until nothing that this thread has posted is needed any longer.
  void flush() {
    // Each piece of a long message has the whole deadline.
    for (Index left = own_->unreleased; left > 0; left = own_->unreleased) {
      wait(For::release, [&] { return own_->unreleased < left; }, [&] { return slow_receiver(); });
    }
    if (port_) port_->reuse_staging();
    job_->throw_if_failed();
  }

  /// For data that `peer` has already begun to send or receive.
  void wait_for_transfer(Address peer, FunctionRef<bool()> done) {
    job_->wire()->poll();  // Even if it is done: our own sends must go on too.
    wait(For::transfer, done, [&] { return peer; });
  }

  /// Fails the job, and takes back what this thread has posted.
  void abort(const std::exception_ptr& reason) noexcept {
    job_->fail(address_.rank(), reason);
    own_->knows_of_failure = true;
    if (own_->unreleased == 0) return;
    for (Mailbox& other : job_->mailboxes()) own_->unreleased -= other.discard_mail_from(address_);
    if (job_->wire() != nullptr) job_->wire()->withdraw(address_);
    own_->event.wait_for([&] { return own_->unreleased == 0; });
  }

  /// This rank's work is over; whoever still waits for it waits in vain.
  void leave() { own_->left = true; }

 private:
  enum class For : std::uint8_t { message, release, transfer };

  void throw_if_failed() {
    if (!job_->failed()) return;
    own_->knows_of_failure = true;
    job_->throw_if_failed();
  }

  void count(const Buffer& sent) {
    ++own_->messages_sent;
    own_->bytes_sent += sent.bytes();
  }

  Message take(Address peer) {
    Message message;
    wait(For::message, [&] { return own_->take(peer, message); }, [&] { return peer; });
    return message;
  }

  void borrow(Address local, const Buffer& like, FunctionRef<void(const Message&)> use) {
    const Message message = take(local);
    try {
      check(message, like);
      if (like.on_device != (message.device != nullptr)) {
        throw CommError(text("in ", message.call, ", only one end of a message is on a device"));
      }
      use(message);
    } catch (...) {
      // First, or the sender would take the release for a success.
      job_->fail(address_.rank(), std::current_exception());
      job_->mailbox(local).release();
      throw;
    }
    job_->mailbox(local).release();
  }

  void check(const Message& message, const Buffer& into) const {
    if (message.call != own_->own_call()) throw_disagreement(message.sender, message.call);
    if (message.size == into.bytes()) return;
    throw CommError(text("in ", message.call, ", rank ", address_.rank(), " expects ", into.bytes(),
                         " bytes but rank ", message.sender.rank(), " sends ", message.size));
  }

  Address slow_receiver() const {
    const Address local = job_->slow_receiver(address_);
    return local || job_->wire() == nullptr ? local : job_->wire()->slow_receiver(address_);
  }

  void wait(For what, FunctionRef<bool()> done, FunctionRef<Address()> awaited) {
    auto seen = own_->event.count();
    note_progress();
    if (done()) return;
    Wire* const wire = job_->wire();
    Stopwatch waited;
    Clock::time_point next_look = Clock::now() + Stopwatch::interval;
    for (Backoff backoff;; seen = own_->event.count()) {
      const bool news = wire != nullptr && wire->poll();
      if (done()) break;
      job_->throw_if_failed();
      const Clock::time_point now = Clock::now();
      if (now >= next_look) {
        diagnose(what, awaited(), seen, waited.read());
        note_progress();
        next_look = now + Stopwatch::interval;
      }
      if (wire != nullptr) {
        backoff.rest(news, now);
      } else {
        own_->event.wait_after(seen, next_look);
      }
    }
    if (own_->blames.load()) own_->blames = Address{};
  }

  /// Throws if `peer` is in another call or has finished, or if the deadline has passed.
  void diagnose(For what, Address peer, std::uint64_t seen, Clock::duration waited) {
    if (!peer) return;
    const Call& call = own_->own_call();
    const std::optional<Status> theirs = job_->is_local(peer) ? job_->status(peer, address_, call)
                                                              : job_->wire()->ask(address_, peer);
    if (theirs && theirs->call.has_place_of(call) && theirs->call != call) {
      throw_disagreement(peer, theirs->call);
    }
    // It may have sent its part just before it left; then we have been notified since we looked.
    if (theirs && theirs->left && !own_->left && own_->event.count() == seen &&
        (what == For::message || (what == For::release && theirs->has_mail))) {
      throw CommError(text(job_->name_of(peer.rank()), " has finished, but rank ", address_.rank(),
                           " waits for it in ", call,
                           "; every rank must make every collective call"));
    }
    own_->blames = blamed(peer, theirs ? theirs->blames : Address{});
    if (waited < job_->deadline()) return;
    const auto missed = std::make_exception_ptr(CommError(
        text("rank ", address_.rank(), " waited for ", job_->name_of(own_->blames.load().rank()),
             " in ", call, " until the deadline of ", in_seconds(job_->deadline()), " s")));
    job_->fail(address_.rank(), missed, true);
    std::rethrow_exception(missed);
  }

  /// The end of the queue in which `peer` waits for `next`.
  Address blamed(Address peer, Address next) const {
    for (int hop = 0; hop < job_->local_ranks() && next && next.rank() != address_.rank(); ++hop) {
      peer = next;
      next = job_->is_local(peer) ? job_->mailbox(peer).blames.load() : Address{};
    }
    return peer;
  }

  [[noreturn]] void throw_disagreement(Address peer, const Call& theirs) const {
    Call ours = own_->call_in_place_of(theirs);
    ours.blocks = theirs.blocks;
    throw CommError(text("ranks disagree: rank ", address_.rank(), " is in ", ours, ", but rank ",
                         peer.rank(), " is in ", theirs,
                         ours == theirs ? " with blocks of other sizes" : ""));
  }

  Job* job_;
  Mailbox* own_;
  Address address_;
  std::shared_ptr<DevicePort> port_;
};

}  // namespace dlpar::detail
