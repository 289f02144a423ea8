// What a search's coordinator and trial groups tell each other. A trial group's first worker sends
// a `Report`, more of them while it works, and then waits for an `Order`.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <ranges>
#include <string>
#include <type_traits>
#include <vector>

#include <dlpar/comm/group.hpp>
#include <dlpar/comm/transport/membership.hpp>
#include <dlpar/tune/history.hpp>

namespace dlpar::detail {

struct Report {
  enum class Kind : std::uint8_t { ready, working, result };

  Kind kind = Kind::ready;
  tune::Evaluation result = {};
};

struct Order {
  /// `wait` only shows that the search is alive; another order follows.
  enum class Kind : std::uint8_t { wait, train, stop };

  Kind kind = Kind::wait;
  tune::Evaluation task = {};
  std::vector<Index> ended = {};  ///< Trials that the trial group holds, and may forget.
};

/// Calls `visit` with the members of a message. The same list serves both directions.
template <class Message, class Visit>
void with_members(Message& message, Visit visit) {
  using Plain = std::remove_const_t<Message>;
  if constexpr (std::same_as<Plain, Report>) {
    visit(message.kind, message.result);
  } else if constexpr (std::same_as<Plain, Order>) {
    visit(message.kind, message.task, message.ended);
  } else if constexpr (std::same_as<Plain, tune::Footprint>) {
    visit(message.seconds, message.memory_bytes);
  } else {
    auto& [trial, bracket, rung, resource, loss, seconds, failure, point, footprint] = message;
    visit(trial, bracket, rung, resource, loss, seconds, failure, point, footprint);
  }
}

template <class T>
void pack(const T& value, std::string& bytes) {
  if constexpr (std::is_scalar_v<T>) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof(T));
  } else if constexpr (std::ranges::range<T>) {
    pack(value.size(), bytes);
    for (const auto& element : value) pack(element, bytes);
  } else {
    with_members(value, [&](const auto&... member) { (pack(member, bytes), ...); });
  }
}

template <class T>
void unpack(T& value, std::string_view& bytes) {
  if constexpr (std::is_scalar_v<T>) {
    bytes.remove_prefix(bytes.copy(reinterpret_cast<char*>(&value), sizeof(T)));
  } else if constexpr (std::ranges::range<T>) {
    std::size_t size = 0;
    unpack(size, bytes);
    value.resize(size);
    for (auto& element : value) unpack(element, bytes);
  } else {
    with_members(value, [&](auto&... member) { (unpack(member, bytes), ...); });
  }
}

template <class T>
std::string packed(const T& value) {
  std::string bytes;
  pack(value, bytes);
  return bytes;
}

template <class T>
T unpacked(std::string_view bytes) {
  T value{};
  unpack(value, bytes);
  return value;
}

/// The trial groups' first workers, in order, and then the coordinator.
class SearchLine {
 public:
  explicit SearchLine(Membership membership) : group_(std::move(membership)) {}

  int coordinator() const { return group_.size() - 1; }
  Clock::duration deadline() { return group_.membership().endpoint.job().deadline(); }

  void send(int peer, const std::string& bytes) {
    const std::array size{bytes.size()};
    in_call([&] {
      group_.send(peer, Buffer::to_send(size));
      group_.send(peer, Buffer::to_send(bytes));
    });
  }

  std::string receive(int peer) {
    std::array<std::size_t, 1> size{};
    std::string bytes;
    in_call([&] {
      group_.receive(peer, Buffer::of(size));
      bytes.resize(size[0]);
      group_.receive(peer, Buffer::of(bytes));
    });
    return bytes;
  }

  /// Waits for anyone to send. `overdue` is blamed if nobody does.
  int next_sender(int overdue) {
    Membership& self = group_.membership();
    Address sender;
    in_call([&] { sender = self.endpoint.next_sender(self.members[overdue]); });
    return static_cast<int>(std::find(self.members.begin(), self.members.end(), sender) -
                            self.members.begin());
  }

 private:
  /// Its members are never in step, so all their messages belong to one call.
  void in_call(FunctionRef<void()> messages) {
    *group_.membership().calls = 0;
    group_.collective({.operation = "search"}, messages);
  }

  Group group_;
};

}  // namespace dlpar::detail
