// Data that is too long for an eager message follows it as a rendezvous message, straight from the
// sender's buffer and in pieces. So no count exceeds MPI's int, a piece is reduced while it is in
// cache, and the next ones travel meanwhile.
#pragma once

#include <algorithm>
#include <array>
#include <deque>

#include <dlpar/comm/mpi/library.hpp>
#include <dlpar/comm/transport/wire.hpp>
#include <dlpar/tensor/host_array.hpp>

namespace dlpar::detail::mpi {

/// How a message is cut, and how many of its pieces are under way at once.
struct Pacing {
  static constexpr Index longest_piece = 1 << 20;
  static constexpr Index most_in_flight = 64;

  /// In shared memory the receiver makes the only copy, so it takes long pieces one after another.
  static constexpr Pacing within_host() { return {longest_piece, 32, 2}; }
  /// Above 64 KiB, Open MPI's TCP asks first. The answer queues behind the data that goes the other
  /// way, and the link is left half idle.
  static constexpr Pacing between_hosts() { return {60 << 10, most_in_flight, 32}; }

  Index piece_bytes = 1;
  Index sending = 0;
  Index receiving = 0;
};

/// The other end of a message.
struct Link {
  int process = 0;
  Pacing pacing = {};
};

/// The pieces of one message that are under way.
struct InFlight {
  InFlight() { requests.fill(MPI_REQUEST_NULL); }
  MPI_Request& of(Index piece) { return requests[piece % Pacing::most_in_flight]; }

  std::array<MPI_Request, Pacing::most_in_flight> requests{};
};

/// For one thread at a time.
class RendezvousSender {
 public:
  RendezvousSender(MPI_Comm comm, int greatest_tag) : comm_(comm), greatest_tag_(greatest_tag) {}

  /// Returns the message's tag. `owner` is released once for each piece that has been received.
  int send(const Link& link, Address receiver, const Message& message, Mailbox& owner) {
    int tag = 0;
    while (tag < std::ssize(transfers_) && transfers_[tag].owner != nullptr) ++tag;
    if (tag > greatest_tag_) throw CommError("more messages are under way than MPI has tags for");
    if (tag == std::ssize(transfers_)) transfers_.emplace_back();
    const Index pieces = ceil_div(message.size, link.pacing.piece_bytes);
    transfers_[tag] = {&owner,       receiver, link, static_cast<const std::byte*>(message.content),
                       message.size, pieces};
    owner.unreleased += pieces;
    return tag;
  }

  /// Returns whether a piece has gone.
  bool move_on() {
    bool moved = false;
    for (int tag = 0; tag < std::ssize(transfers_); ++tag) {
      Transfer& transfer = transfers_[tag];
      if (transfer.owner == nullptr) continue;
      for (; transfer.done < transfer.started && completed(transfer.in_flight.of(transfer.done));
           moved = true) {
        ++transfer.done;
        transfer.owner->release();
      }
      const Pacing& pacing = transfer.link.pacing;
      for (; transfer.started < std::min(transfer.pieces, transfer.done + pacing.sending);
           ++transfer.started) {
        const Range bytes =
            piece(transfer.started * pacing.piece_bytes, pacing.piece_bytes, transfer.size);
        // Synchronous, so that a message that is done has been matched and its tag is free.
        check(MPI_Issend(transfer.data + bytes.begin, static_cast<int>(bytes.size()), MPI_BYTE,
                         transfer.link.process, tag, comm_,
                         &transfer.in_flight.of(transfer.started)));
      }
      if (transfer.done == transfer.pieces) transfer.owner = nullptr;
    }
    return moved;
  }

  Address receiver_awaited_by(const Mailbox& owner) const {
    for (const Transfer& transfer : transfers_) {
      if (transfer.owner == &owner) return transfer.receiver;
    }
    return {};
  }

  /// Drops the pieces of `owner` that have not started; or, if MPI will never run again, all.
  void cut_short(Mailbox& owner, bool entirely) {
    for (Transfer& transfer : transfers_) {
      if (transfer.owner != &owner) continue;
      const Index kept = entirely ? transfer.done : transfer.started;
      owner.unreleased -= transfer.pieces - kept;
      transfer.pieces = kept;
      if (transfer.done == kept) transfer.owner = nullptr;
    }
  }

 private:
  struct Transfer {
    Mailbox* owner = nullptr;  // null if the tag is free
    Address receiver = {};
    Link link = {};
    const std::byte* data = nullptr;
    Index size = 0;
    Index pieces = 0;
    Index started = 0;
    Index done = 0;
    InFlight in_flight = {};
  };

  MPI_Comm comm_;
  std::deque<Transfer> transfers_;  // by tag
  int greatest_tag_;
};

/// One thread's means to receive rendezvous messages.
class RendezvousReceiver {
 public:
  void receive(MPI_Comm comm, const Link& link, int tag, const Buffer& into,
               const Reduction* reduce, Wait wait) {
    const Index piece_bytes = link.pacing.piece_bytes;
    const Index depth = link.pacing.receiving;
    if (reduce != nullptr && staging_.size() < depth * piece_bytes) {
      staging_ = HostArray<std::byte>(depth * piece_bytes);
    }
    const Index length = piece_bytes / into.type.size;
    const Index pieces = ceil_div(into.count, length);
    const auto part = [&](Index i) { return into[piece(i * length, length, into.count)]; };
    const auto landing = [&](Index i) {
      return reduce != nullptr ? staging_.data() + i % depth * piece_bytes : part(i).data;
    };
    for (Index done = 0, started = 0; done < pieces; ++done) {
      for (; started < std::min(pieces, done + depth); ++started) {
        check(MPI_Irecv(landing(started), static_cast<int>(part(started).bytes()), MPI_BYTE,
                        link.process, tag, comm, &in_flight_.of(started)));
      }
      wait([&] { return completed(in_flight_.of(done)); });
      if (reduce != nullptr) (*reduce)(part(done), part(done).data, landing(done));
    }
  }

  /// After a failure. A receive that has been matched goes on, so they must still be waited for.
  std::span<MPI_Request> cancel() {
    for (MPI_Request& request : in_flight_.requests) {
      if (request != MPI_REQUEST_NULL) MPI_Cancel(&request);
    }
    return in_flight_.requests;
  }

 private:
  HostArray<std::byte> staging_;
  InFlight in_flight_;
};

/// A send cannot be cancelled, so in a failed job whatever comes is received and thrown away.
class RendezvousSink {
 public:
  /// Returns whether it is idle.
  bool drain(MPI_Comm comm) {
    if (!completed(request_)) return false;
    int found = 0;
    MPI_Message message = MPI_MESSAGE_NULL;
    check(MPI_Improbe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &found, &message, MPI_STATUS_IGNORE));
    if (found == 0) return true;
    if (bin_.size() == 0) bin_ = HostArray<std::byte>(Pacing::longest_piece);
    check(MPI_Imrecv(bin_.data(), static_cast<int>(bin_.size()), MPI_BYTE, &message, &request_));
    return false;
  }

 private:
  HostArray<std::byte> bin_;
  MPI_Request request_ = MPI_REQUEST_NULL;
};

}  // namespace dlpar::detail::mpi
