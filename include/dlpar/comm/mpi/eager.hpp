// Every message between processes starts with an eager message: a header, and the data too if it is
// short. These are copied, and all have one tag, so those from one process arrive in order.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <deque>
#include <type_traits>
#include <vector>

#include <dlpar/comm/mpi/library.hpp>
#include <dlpar/comm/transport/mailbox.hpp>

namespace dlpar::detail::mpi {

struct EagerMessage {
  enum class Kind : std::uint8_t { message, question, answer, failure, stall };

  struct Header {
    Kind kind = Kind::message;
    Address sender = {};
    Address receiver = {};
    int tag = 0;  ///< Of the rendezvous message, if the data does not fit.
    Index size = 0;
    Status status = {};  ///< Of a message or a question, only the call.
  };

  /// With the header it stays under 4 KiB, up to which MPIs send without asking first.
  static constexpr Index room = 3840;

  bool holds_data() const { return header.size <= room; }

  Header header;
  alignas(std::max_align_t) std::array<std::byte, room> body;
};
static_assert(std::is_trivially_copyable_v<EagerMessage> && sizeof(EagerMessage) <= 4032);

/// For one thread at a time.
class EagerChannel {
 public:
  EagerChannel(MPI_Comm comm, int processes) : comm_(comm), sent_(processes) {}

  /// `owner`, if any, is released when MPI has taken the message. Until then MPI needs polling.
  void send(int process, const EagerMessage::Header& header, const void* data, Mailbox* owner) {
    EagerMessage& message = blank();
    message.header = header;
    const Index length = message.holds_data() ? header.size : 0;
    if (length > 0) std::memcpy(message.body.data(), data, length);
    Outgoing outgoing{&message, owner, MPI_REQUEST_NULL};
    check(MPI_Isend(&message, static_cast<int>(offsetof(EagerMessage, body) + length), MPI_BYTE,
                    process, 0, comm_, &outgoing.request));
    ++sent_[process];
    if (completed(outgoing.request)) return recycle(message);
    outgoing_.push_back(outgoing);
    if (owner != nullptr) ++owner->unreleased;
  }

  void move_sends_on() {
    for (Outgoing& outgoing : outgoing_) {
      if (!completed(outgoing.request) || outgoing.message == nullptr) continue;
      recycle(*std::exchange(outgoing.message, nullptr));
      if (outgoing.owner != nullptr) std::exchange(outgoing.owner, nullptr)->release();
    }
    std::erase_if(outgoing_, [](const Outgoing& outgoing) { return outgoing.message == nullptr; });
  }

  /// The next message if it has come; it is the caller's until recycled.
  EagerMessage* receive() {
    // A receive is posted only for a message that is there, so none is ever left to cancel.
    if (incoming_ == nullptr) {
      int found = 0;
      MPI_Message match = MPI_MESSAGE_NULL;
      check(MPI_Improbe(MPI_ANY_SOURCE, 0, comm_, &found, &match, MPI_STATUS_IGNORE));
      if (found == 0) return nullptr;
      incoming_ = &blank();
      check(MPI_Imrecv(incoming_, sizeof(EagerMessage), MPI_BYTE, &match, &incoming_request_));
    }
    if (!completed(incoming_request_)) return nullptr;
    ++received_;
    return std::exchange(incoming_, nullptr);
  }

  void recycle(EagerMessage& message) { spare_.push_back(&message); }

  Address receiver_awaited_by(const Mailbox& owner) const {
    for (const Outgoing& outgoing : outgoing_) {
      if (outgoing.owner == &owner) return outgoing.message->header.receiver;
    }
    return {};
  }

  /// The messages still go, but `owner` no longer waits for them.
  void disown(Mailbox& owner) {
    for (Outgoing& outgoing : outgoing_) {
      if (outgoing.owner == &owner) std::exchange(outgoing.owner, nullptr)->release();
    }
  }

  bool all_gone() const { return outgoing_.empty(); }
  /// To each process.
  const std::vector<Index>& sent() const { return sent_; }
  Index received() const { return received_; }

 private:
  struct Outgoing {
    EagerMessage* message;
    Mailbox* owner;
    MPI_Request request;
  };

  EagerMessage& blank() {
    if (spare_.empty()) return all_.emplace_back();
    EagerMessage& message = *spare_.back();
    spare_.pop_back();
    return message;
  }

  MPI_Comm comm_;
  std::deque<EagerMessage> all_;
  std::vector<EagerMessage*> spare_;
  std::vector<Outgoing> outgoing_;
  EagerMessage* incoming_ = nullptr;
  MPI_Request incoming_request_ = MPI_REQUEST_NULL;
  std::vector<Index> sent_;
  Index received_ = 0;
};

}  // namespace dlpar::detail::mpi
