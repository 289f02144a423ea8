#pragma once

#include <algorithm>
#include <exception>
#include <string>
#include <utility>
#include <vector>

#include <dlpar/comm/transport/membership.hpp>
#include <dlpar/tensor/buffer.hpp>
#include <dlpar/tensor/host_array.hpp>

namespace dlpar {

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
  explicit Group(detail::Membership membership) : self_(std::move(membership)) {}

  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;
  Group(Group&&) = default;
  Group& operator=(Group&&) = default;
  ~Group() = default;

  int rank() const { return self_.rank; }
  int size() const { return static_cast<int>(self_.members.size()); }
  /// That its members run in.
  int processes() const { return self_.processes; }

  /// Among all the job's workers on this machine.
  int local_rank() const { return self_.endpoint.job().rank_on_machine(self_.endpoint.address()); }

  /// Lets collectives work on a device's memory: they are then queued on `stream`, a back end's,
  /// which must outlive that use. Trainers see to this for themselves.
  void use(detail::DeviceStream* stream) {
    self_.endpoint.attach(stream);
    self_.levels.reset();
  }

  /// All that this worker has sent, in any group, as the transport has counted it.
  Traffic sent() const {
    Traffic all;
    for (const detail::Lane lane : {detail::Lane::main, detail::Lane::background}) {
      const detail::Mailbox& own = self_.endpoint.job().mailbox(self_.endpoint.address().on(lane));
      all = all + Traffic{own.messages_sent, own.bytes_sent};
    }
    return all;
  }

  /// Collective: returns when all have called it, after about log2(size) rounds.
  void barrier() {
    collective({.operation = "barrier"}, [&] { meet(); });
  }

  /// Collective: a group of the ranks that pass the same `colour`, in their present order.
  Group split(int colour) {
    // Those of the ranks from this one on, round the ring. What is known doubles in each round.
    std::vector<int> colours(size(), colour);
    collective({.operation = "split"}, [&] {
      for (int known = 1; known < size(); known *= 2) {
        const int more = std::min(known, size() - known);
        send(neighbour(-known), Buffer::of(colours)[{0, more}]);
        receive(neighbour(known), Buffer::of(colours)[{known, known + more}]);
      }
    });
    std::vector<detail::Address> members;
    for (int other = 0; other < size(); ++other) {
      if (colours[(other - rank() + size()) % size()] == colour) members.push_back(member(other));
    }
    return Group({self_.endpoint, std::move(members), Random(self_.next_id()).bits(colour)});
  }

  /// Fails the whole job, with `reason`.
  [[noreturn]] void abort(const std::string& reason) {
    const auto error = std::make_exception_ptr(CommError(reason));
    self_.endpoint.abort(error);
    std::rethrow_exception(error);
  }

  /// Runs work that this rank must not leave early, since others count on its collective calls.
  void abort_on_failure(FunctionRef<void()> work) {
    try {
      work();
    } catch (...) {
      if (size() > 1) self_.endpoint.abort(std::current_exception());
      throw;
    }
  }

  // For a policy's `run`.

  /// The rank `distance` places further round the ring; `distance` may be negative.
  int neighbour(int distance) const { return (rank() + distance % size() + size()) % size(); }

  /// Does not wait. `buffer` must not change until `flush` or the end of the collective.
  void send(int peer, const Buffer& buffer) {
    abort_on_failure([&] { self_.endpoint.post(member(peer), buffer); });
  }

  void receive(int peer, const Buffer& buffer) { take(peer, buffer, nullptr); }

  /// Reduces the message into `buffer`, without copying it first where the transport allows.
  void receive(int peer, const Buffer& buffer, const Reduction& reduce) {
    take(peer, buffer, &reduce);
  }

  /// Waits until the buffers that were sent may change.
  void flush() {
    abort_on_failure([&] { self_.endpoint.flush(); });
  }

  /// Waits until all ranks have come this far.
  void meet() {
    for (int distance = 1; distance < size(); distance *= 2) {
      send(neighbour(distance), {});
      receive(neighbour(-distance), {});
    }
  }

  /// Room on the host for `count` numbers, valid until the next call. It is kept, so steps do not
  /// allocate.
  Buffer scratch(Index count, NumberType type) { return room_in(scratch_, count, type); }

  /// Within this rank, on the host or on its device.
  void copy(const Buffer& to, const Buffer& from) {
    if (to.on_device != from.on_device) throw Error("only one of two buffers is on a device");
    to.on_device ? self_.endpoint.port().copy(to, from.data) : to.copy_from(from.data);
  }

  /// Likewise. `result` may be either operand.
  void reduce(const Reduction& how, const Buffer& result, const Buffer& left, const Buffer& right) {
    if (!result.on_device) return how(result, left.data, right.data);
    self_.endpoint.port().reduce(how, result, left.data, right.data);
  }

  // For the library.

  /// Runs the sends and receives of one collective. One that begins inside another is part of it.
  void collective(detail::Call call, FunctionRef<void()> messages) {
    bool& in_call = self_.endpoint.in_call();
    if (in_call) return messages(), flush();
    call.group = self_.id;
    call.number = ++*self_.calls;
    self_.endpoint.begin(call);
    in_call = true;
    try {
      abort_on_failure(messages);
    } catch (...) {
      in_call = false;
      throw;
    }
    in_call = false;
    flush();
  }

  /// Like `scratch`, but the library's own, and in the kind of memory that `model` is in.
  Buffer workspace(const Buffer& model) {
    return model.on_device ? self_.endpoint.port().scratch(model)
                           : room_in(workspace_, model.count, model.type);
  }

  detail::Membership& membership() { return self_; }

 private:
  static Buffer room_in(detail::HostArray<std::byte>& memory, Index count, NumberType type) {
    if (memory.size() < count * type.size) memory = detail::HostArray<std::byte>(count * type.size);
    return {memory.data(), count, type};
  }

  detail::Address member(int peer) {
    if (peer < 0 || peer >= size()) {
      abort(detail::text("no rank ", peer, " in a group of ", size()));
    }
    return self_.members[peer];
  }

  // Aborting here, and not further up, lets a policy send from buffers of its own.
  void take(int peer, const Buffer& buffer, const Reduction* reduce) {
    abort_on_failure([&] { self_.endpoint.receive(member(peer), buffer, reduce); });
  }

  detail::Membership self_;
  detail::HostArray<std::byte> scratch_;
  detail::HostArray<std::byte> workspace_;
};

}  // namespace dlpar
