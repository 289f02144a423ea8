#pragma once

#include <cstring>
#include <exception>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include <dlpar/comm/buffer.hpp>
#include <dlpar/comm/transport.hpp>
#include <dlpar/core/error.hpp>
#include <dlpar/core/random.hpp>
#include <dlpar/tensor/host_array.hpp>

namespace dlpar {

/// What one rank sends.
struct Traffic {
  Index messages = 0;
  Index bytes = 0;

  constexpr Traffic operator+(Traffic other) const {
    return {messages + other.messages, bytes + other.bytes};
  }
  constexpr bool operator==(const Traffic&) const = default;
};

/// One worker's handle on a set of workers. `launch` makes the first. All members of a group must
/// make the same collective calls in the same order.
class Group {
 public:
  Group(detail::Transport& transport, int rank, int size)
      : Group(transport, rank, std::vector<int>(size), 0) {
    std::iota(members_.begin(), members_.end(), 0);
  }

  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;
  Group(Group&&) = default;
  Group& operator=(Group&&) = default;
  ~Group() = default;

  int rank() const { return rank_; }
  int size() const { return static_cast<int>(members_.size()); }

  /// All that this rank has sent in this group.
  Traffic sent() const { return sent_; }

  /// Collective: returns when all have called it, after about log2(size) rounds.
  void barrier() {
    collective({.operation = "barrier", .policy = "the group's"}, [&] {
      for (int distance = 1; distance < size(); distance *= 2) {
        send(neighbour(distance), {});
        receive(neighbour(-distance), {});
      }
    });
  }

  /// Collective: a group of the ranks that pass the same `colour`, in their present order.
  Group split(int colour) {
    std::vector<int> colours(size(), colour);
    const Buffer all = Buffer::of(colours);
    collective({.operation = "split", .policy = "the group's"}, [&] {
      for (int i = 1; i < size(); ++i) send(neighbour(i), all[{rank_, rank_ + 1}]);
      for (int i = 1; i < size(); ++i) receive(neighbour(i), all[{neighbour(i), neighbour(i) + 1}]);
    });
    std::vector<int> members;
    int rank = 0;
    for (int other = 0; other < size(); ++other) {
      if (other == rank_) rank = static_cast<int>(members.size());
      if (colours[other] == colour) members.push_back(members_[other]);
    }
    return {*transport_, rank, std::move(members), Random(id_).fork(calls_).bits(colour)};
  }

  /// Fails the whole job, with `reason`.
  [[noreturn]] void abort(const std::string& reason) {
    const auto error = std::make_exception_ptr(CommError(reason));
    transport_->abort(error);
    std::rethrow_exception(error);
  }

  // The rest is for communicator policies.

  /// The rank `distance` places further round the ring; `distance` may be negative.
  int neighbour(int distance) const { return (rank_ + distance % size() + size()) % size(); }

  /// Does not wait. `buffer` must not change until `flush` or the end of the collective.
  void send(int peer, const Buffer& buffer) {
    transport_->post(member(peer), {buffer.data, static_cast<std::size_t>(buffer.bytes())});
    sent_ = sent_ + Traffic{1, buffer.bytes()};
  }

  void receive(int peer, const Buffer& buffer) {
    transport_->receive(member(peer), buffer.bytes(), [&](const std::byte* message) {
      if (buffer.count > 0) std::memcpy(buffer.data, message, buffer.bytes());
    });
  }

  /// Reduces the message into `buffer`, without copying it first where the transport allows.
  void receive(int peer, const Buffer& buffer, const Reduction& reduce) {
    transport_->receive(member(peer), buffer.bytes(),
                        [&](const std::byte* message) { reduce(buffer, buffer.data, message); });
  }

  /// Waits until all that was sent has been received.
  void flush() { transport_->flush(); }

  /// Memory the size of `like`, valid until the next call. It is kept, so steps do not allocate.
  Buffer scratch(const Buffer& like) {
    if (scratch_.size() < like.bytes()) scratch_ = detail::HostArray<std::byte>(like.bytes());
    return {scratch_.data(), like.count, like.element_size};
  }

  /// Runs the sends and receives of one collective.
  void collective(detail::Call call, FunctionRef<void()> messages) {
    call.group = id_;
    call.number = ++calls_;
    transport_->begin(call);
    abort_on_failure([&] {
      messages();
      flush();
    });
  }

  /// Runs work that this rank must not leave early, since others count on its collective calls.
  void abort_on_failure(FunctionRef<void()> work) {
    try {
      work();
    } catch (...) {
      if (size() > 1) transport_->abort(std::current_exception());
      throw;
    }
  }

 private:
  Group(detail::Transport& transport, int rank, std::vector<int> members, std::uint64_t id)
      : transport_(&transport), members_(std::move(members)), id_(id), rank_(rank) {}

  int member(int peer) {
    if (peer < 0 || peer >= size()) {
      abort(detail::text("no rank ", peer, " in a group of ", size()));
    }
    return members_[peer];
  }

  detail::Transport* transport_;
  std::vector<int> members_;  // their ranks in the whole job
  detail::HostArray<std::byte> scratch_;
  Traffic sent_;
  std::uint64_t id_;
  Index calls_ = 0;
  int rank_;
};

}  // namespace dlpar
