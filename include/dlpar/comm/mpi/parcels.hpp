// Data that is too long for a letter goes straight from the sender's buffer, in pieces. So no count
// exceeds MPI's int, a piece is reduced while it is in cache, and the next ones travel meanwhile.
#pragma once

#include <algorithm>
#include <array>
#include <deque>

#include <dlpar/comm/mpi/library.hpp>
#include <dlpar/comm/transport/wire.hpp>
#include <dlpar/tensor/host_array.hpp>

namespace dlpar::detail::mpi {

/// How a parcel is cut, and how many of its pieces are under way at once.
struct Pacing {
  static constexpr Index longest_piece = 1 << 20;
  static constexpr Index widest_window = 64;

  /// In shared memory the receiver makes the only copy, so it takes long pieces one after another.
  static constexpr Pacing within_host() { return {longest_piece, 32, 2}; }
  /// Above 64 KiB, Open MPI's TCP asks first. The answer queues behind the data that goes the other
  /// way, and the link is left half idle.
  static constexpr Pacing between_hosts() { return {60 << 10, widest_window, 32}; }

  Index piece_bytes = 1;
  Index sending = 0;
  Index receiving = 0;
};

/// The other end of a parcel.
struct Route {
  int process = 0;
  Pacing pacing = {};
};

/// The pieces of one parcel that are under way.
struct Window {
  Window() { requests.fill(MPI_REQUEST_NULL); }
  MPI_Request& of(Index piece) { return requests[piece % Pacing::widest_window]; }

  std::array<MPI_Request, Pacing::widest_window> requests{};
};

/// For one thread at a time.
class OutgoingParcels {
 public:
  OutgoingParcels(MPI_Comm comm, int greatest_tag) : comm_(comm), greatest_tag_(greatest_tag) {}

  /// Returns the parcel's tag. `owner` is released once for each piece that has been received.
  int send(const Route& route, Address receiver, const Message& message, Mailbox& owner) {
    int tag = 0;
    while (tag < std::ssize(parcels_) && parcels_[tag].owner != nullptr) ++tag;
    if (tag > greatest_tag_) throw CommError("more messages are under way than MPI has tags for");
    if (tag == std::ssize(parcels_)) parcels_.emplace_back();
    const Index pieces = ceil_div(message.size, route.pacing.piece_bytes);
    parcels_[tag] = {&owner,       receiver, route, static_cast<const std::byte*>(message.content),
                     message.size, pieces};
    owner.unreleased += pieces;
    return tag;
  }

  /// Returns whether a piece has gone.
  bool move_on() {
    bool moved = false;
    for (int tag = 0; tag < std::ssize(parcels_); ++tag) {
      Parcel& parcel = parcels_[tag];
      if (parcel.owner == nullptr) continue;
      for (; parcel.done < parcel.started && completed(parcel.window.of(parcel.done));
           moved = true) {
        ++parcel.done;
        parcel.owner->release();
      }
      const Pacing& pacing = parcel.route.pacing;
      for (; parcel.started < std::min(parcel.pieces, parcel.done + pacing.sending);
           ++parcel.started) {
        const Range bytes =
            piece(parcel.started * pacing.piece_bytes, pacing.piece_bytes, parcel.size);
        // Synchronous, so that a parcel that is done has been matched and its tag is free.
        check(MPI_Issend(parcel.data + bytes.begin, static_cast<int>(bytes.size()), MPI_BYTE,
                         parcel.route.process, tag, comm_, &parcel.window.of(parcel.started)));
      }
      if (parcel.done == parcel.pieces) parcel.owner = nullptr;
    }
    return moved;
  }

  Address receiver_awaited_by(const Mailbox& owner) const {
    for (const Parcel& parcel : parcels_) {
      if (parcel.owner == &owner) return parcel.receiver;
    }
    return {};
  }

  /// Drops the pieces of `owner` that have not started; or, if MPI will never run again, all.
  void cut_short(Mailbox& owner, bool entirely) {
    for (Parcel& parcel : parcels_) {
      if (parcel.owner != &owner) continue;
      const Index kept = entirely ? parcel.done : parcel.started;
      owner.unreleased -= parcel.pieces - kept;
      parcel.pieces = kept;
      if (parcel.done == kept) parcel.owner = nullptr;
    }
  }

 private:
  struct Parcel {
    Mailbox* owner = nullptr;  // null if the tag is free
    Address receiver = {};
    Route route = {};
    const std::byte* data = nullptr;
    Index size = 0;
    Index pieces = 0;
    Index started = 0;
    Index done = 0;
    Window window = {};
  };

  MPI_Comm comm_;
  std::deque<Parcel> parcels_;  // by tag
  int greatest_tag_;
};

/// One thread's means to receive parcels.
class ParcelReceiver {
 public:
  void receive(MPI_Comm comm, const Route& route, int tag, const Buffer& into,
               const Reduction* reduce, Wait wait) {
    const Index piece_bytes = route.pacing.piece_bytes;
    const Index window = route.pacing.receiving;
    if (reduce != nullptr && staging_.size() < window * piece_bytes) {
      staging_ = HostArray<std::byte>(window * piece_bytes);
    }
    const Index length = piece_bytes / into.type.size;
    const Index pieces = ceil_div(into.count, length);
    const auto part = [&](Index i) { return into[piece(i * length, length, into.count)]; };
    const auto landing = [&](Index i) {
      return reduce != nullptr ? staging_.data() + i % window * piece_bytes : part(i).data;
    };
    for (Index done = 0, started = 0; done < pieces; ++done) {
      for (; started < std::min(pieces, done + window); ++started) {
        check(MPI_Irecv(landing(started), static_cast<int>(part(started).bytes()), MPI_BYTE,
                        route.process, tag, comm, &window_.of(started)));
      }
      wait([&] { return completed(window_.of(done)); });
      if (reduce != nullptr) (*reduce)(part(done), part(done).data, landing(done));
    }
  }

  /// After a failure. A receive that has been matched goes on, so they must still be waited for.
  std::span<MPI_Request> cancel() {
    for (MPI_Request& request : window_.requests) {
      if (request != MPI_REQUEST_NULL) MPI_Cancel(&request);
    }
    return window_.requests;
  }

 private:
  HostArray<std::byte> staging_;
  Window window_;
};

/// A send cannot be cancelled, so in a failed job whatever comes is received and thrown away.
class ParcelSink {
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
