// Every thread that communicates has a mailbox. A message in it is only a pointer: the receiver
// reads, or reduces, straight from the sender's buffer and then releases it.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <vector>

#include <dlpar/comm/transport/address.hpp>
#include <dlpar/comm/transport/call.hpp>
#include <dlpar/core/event.hpp>
#include <dlpar/core/function_ref.hpp>

namespace dlpar::detail {

class DevicePort;

struct Message {
  Address sender;
  Call call;
  Index size = 0;
  /// The sender's bytes, or what the wire has put here for a sender in another process.
  void* content = nullptr;
  DevicePort* device = nullptr;  ///< The sender's, if the bytes are on its device.
};

/// What a thread tells another that waits for it.
struct Status {
  Call call = {};
  Address blames = {};    ///< If it is stuck too: the end of the queue, as far as it knows.
  bool left = false;      ///< Its rank has finished.
  bool has_mail = false;  ///< From the one who asks, unread.
};

class Mailbox {
 public:
  Mailbox() { inbox_.reserve(usual_backlog); }

  void deliver(const Message& message) {
    {
      const std::lock_guard lock(mutex_);
      inbox_.push_back(message);
    }
    event.notify();
  }

  /// Removes the oldest message from `sender` in the group of the current call. One from a later
  /// call is left: its sender must be asked what it did in place of this call.
  bool take(Address sender, Message& message) {
    const std::lock_guard lock(mutex_);
    for (auto next = inbox_.begin(); next != inbox_.end(); ++next) {
      if (next->sender != sender || next->call.group != own_call().group) continue;
      if (next->call.number > own_call().number) return false;
      message = *next;
      inbox_.erase(next);
      return true;
    }
    return false;
  }

  /// The oldest message that is `wanted`; if there is none, its sender is nobody.
  Message find(FunctionRef<bool(const Message&)> wanted) {
    const std::lock_guard lock(mutex_);
    for (const Message& message : inbox_) {
      if (wanted(message)) return message;
    }
    return {};
  }

  bool has_mail_from(Address sender) {
    return static_cast<bool>(find([&](const Message& m) { return m.sender == sender; }).sender);
  }

  /// Returns how many there were.
  Index discard_mail_from(Address sender) {
    const std::lock_guard lock(mutex_);
    return static_cast<Index>(
        std::erase_if(inbox_, [&](const Message& message) { return message.sender == sender; }));
  }

  void begin(const Call& call) {
    const std::lock_guard lock(mutex_);
    recent_[++calls_ % recent_.size()] = call;
  }

  /// For the owner.
  const Call& own_call() const { return recent_[calls_ % recent_.size()]; }

  /// The call that the owner made at the place of `other`, if it remembers; else its current one.
  Call call_in_place_of(const Call& other) {
    const std::lock_guard lock(mutex_);
    for (const Call& call : recent_) {
      if (call.has_place_of(other)) return call;
    }
    return own_call();
  }

  /// Something that the owner has sent is no longer being read.
  void release() {
    if (--unreleased == 0) event.notify();
  }

  Event event;
  bool in_call = false;  ///< For the owner.
  std::atomic<Index> unreleased = 0;
  std::atomic<Index> messages_sent = 0;
  std::atomic<Index> bytes_sent = 0;
  std::atomic<Address> blames = Address{};
  std::atomic<bool> left = false;
  std::atomic<bool> knows_of_failure = false;  ///< The owner has had an exception for it.
  std::atomic<bool> in_use =
      false;  ///< Of the background lane, which one thread at a time may use.

 private:
  static constexpr std::size_t usual_backlog = 128;

  std::mutex mutex_;
  std::vector<Message> inbox_;
  // A short message is sent without waiting, so a rank may be some calls past a disagreement.
  std::array<Call, 16> recent_{};
  std::size_t calls_ = 0;
};

}  // namespace dlpar::detail
