#pragma once

#include <memory>
#include <string>

#include <dlpar/backend/reduction.hpp>
#include <dlpar/comm/transport/address.hpp>
#include <dlpar/comm/transport/call.hpp>
#include <dlpar/core/compiled.hpp>
#include <dlpar/core/function_ref.hpp>
#include <dlpar/tensor/buffer.hpp>
#include <dlpar/tensor/host_array.hpp>

namespace dlpar {
namespace detail {

class DeviceStream;
struct Membership;
class TwoLevels;

}  // namespace detail

/// What one rank sends.
struct Traffic {
  Index messages = 0;
  Index bytes = 0;

  constexpr Traffic operator+(Traffic other) const {
    return {messages + other.messages, bytes + other.bytes};
  }
  constexpr Traffic operator-(Traffic other) const {
    return {messages - other.messages, bytes - other.bytes};
  }
  constexpr bool operator==(const Traffic&) const = default;
};

/// One worker's handle on a set of workers. `launch` makes the first. All members of a group must
/// make the same collective calls in the same order.
class Group {
 public:
  explicit Group(detail::Membership membership);

  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;
  Group(Group&&) noexcept;
  Group& operator=(Group&&) noexcept;
  ~Group();

  int rank() const { return rank_; }
  int size() const { return size_; }
  /// That its members run in.
  int processes() const { return processes_; }

  /// Among all the job's workers on this machine.
  int local_rank() const;

  /// Lets collectives work on a device's memory: they are then queued on `stream`, a back end's,
  /// which must outlive that use. Trainers see to this for themselves.
  void use(detail::DeviceStream* stream);

  /// All that this worker has sent, in any group, as the transport has counted it.
  Traffic sent() const;

  /// Collective: returns when all have called it, after about log2(size) rounds.
  void barrier();

  /// Collective: a group of the ranks that pass the same `colour`, in their present order.
  Group split(int colour);

  /// Fails the whole job, with `reason`.
  [[noreturn]] void abort(const std::string& reason);

  /// Runs work that this rank must not leave early, since others count on its collective calls.
  void abort_on_failure(FunctionRef<void()> work);

  // For a policy's `run`.

  /// The rank `distance` places further round the ring; `distance` may be negative.
  int neighbour(int distance) const { return (rank() + distance % size() + size()) % size(); }

  /// Does not wait. `buffer` must not change until `flush` or the end of the collective.
  void send(int peer, const Buffer& buffer);

  void receive(int peer, const Buffer& buffer) { take(peer, buffer, nullptr); }

  /// Reduces the message into `buffer`, without copying it first where the transport allows.
  void receive(int peer, const Buffer& buffer, const Reduction& reduce) {
    take(peer, buffer, &reduce);
  }

  /// Waits until the buffers that were sent may change.
  void flush();

  /// Waits until all ranks have come this far.
  void meet();

  /// Room on the host for `count` numbers, valid until the next call. It is kept, so steps do not
  /// allocate.
  Buffer scratch(Index count, NumberType type) { return room_in(scratch_, count, type); }

  /// Within this rank, on the host or on its device.
  void copy(const Buffer& to, const Buffer& from);

  /// Likewise. `result` may be either operand.
  void reduce(const Reduction& how, const Buffer& result, const Buffer& left, const Buffer& right);

  // For the library.

  /// Runs the sends and receives of one collective. One that begins inside another is part of it.
  void collective(detail::Call call, FunctionRef<void()> messages);

  /// Like `scratch`, but the library's own, and in the kind of memory that `model` is in.
  Buffer workspace(const Buffer& model);

  /// Of a group that `has_two_levels`.
  detail::TwoLevels& levels();

  /// Its members are in transport/membership.hpp.
  detail::Membership& membership() { return *self_; }

 private:
  static Buffer room_in(detail::HostArray<std::byte>& memory, Index count, NumberType type);

  detail::Address member(int peer);

  void take(int peer, const Buffer& buffer, const Reduction* reduce);

  std::unique_ptr<detail::Membership> self_;
  detail::HostArray<std::byte> scratch_;
  detail::HostArray<std::byte> workspace_;
  int rank_;
  int size_;
  int processes_;
};

}  // namespace dlpar

#ifndef DLPAR_COMPILED
#include <dlpar/comm/group_impl.hpp>
#endif
