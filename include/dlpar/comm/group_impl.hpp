#pragma once

#include <algorithm>
#include <exception>
#include <utility>
#include <vector>

#include <dlpar/comm/group.hpp>
#include <dlpar/comm/transport/membership.hpp>
#include <dlpar/core/compiled.hpp>

namespace dlpar {

DLPAR_INLINE Group::Group(detail::Membership membership)
    : self_(std::make_unique<detail::Membership>(std::move(membership))),
      rank_(self_->rank),
      size_(static_cast<int>(self_->members.size())),
      processes_(self_->processes) {}

DLPAR_INLINE Group::Group(Group&&) noexcept = default;
DLPAR_INLINE Group& Group::operator=(Group&&) noexcept = default;
DLPAR_INLINE Group::~Group() = default;

DLPAR_INLINE int Group::local_rank() const {
  return self_->endpoint.job().rank_on_machine(self_->endpoint.address());
}

DLPAR_INLINE void Group::use(detail::DeviceStream* stream) {
  self_->endpoint.attach(stream);
  self_->levels.reset();
}

DLPAR_INLINE Traffic Group::sent() const {
  Traffic all;
  for (const detail::Lane lane : {detail::Lane::main, detail::Lane::background}) {
    const detail::Mailbox& own = self_->endpoint.job().mailbox(self_->endpoint.address().on(lane));
    all = all + Traffic{own.messages_sent, own.bytes_sent};
  }
  return all;
}

DLPAR_INLINE void Group::barrier() {
  collective({.operation = "barrier"}, [&] { meet(); });
}

DLPAR_INLINE Group Group::split(int colour) {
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
  return Group({self_->endpoint, std::move(members), Random(self_->next_id()).bits(colour)});
}

DLPAR_INLINE void Group::abort(const std::string& reason) {
  const auto error = std::make_exception_ptr(CommError(reason));
  self_->endpoint.abort(error);
  std::rethrow_exception(error);
}

DLPAR_INLINE void Group::abort_on_failure(FunctionRef<void()> work) {
  try {
    work();
  } catch (...) {
    if (size() > 1) self_->endpoint.abort(std::current_exception());
    throw;
  }
}

DLPAR_INLINE void Group::send(int peer, const Buffer& buffer) {
  abort_on_failure([&] { self_->endpoint.post(member(peer), buffer); });
}

DLPAR_INLINE void Group::flush() {
  abort_on_failure([&] { self_->endpoint.flush(); });
}

DLPAR_INLINE void Group::meet() {
  for (int distance = 1; distance < size(); distance *= 2) {
    send(neighbour(distance), {});
    receive(neighbour(-distance), {});
  }
}

DLPAR_INLINE void Group::copy(const Buffer& to, const Buffer& from) {
  if (to.on_device != from.on_device) throw Error("only one of two buffers is on a device");
  to.on_device ? self_->endpoint.port().copy(to, from.data) : to.copy_from(from.data);
}

DLPAR_INLINE void Group::reduce(const Reduction& how, const Buffer& result, const Buffer& left,
                                const Buffer& right) {
  if (!result.on_device) return how(result, left.data, right.data);
  self_->endpoint.port().reduce(how, result, left.data, right.data);
}

DLPAR_INLINE void Group::collective(detail::Call call, FunctionRef<void()> messages) {
  bool& in_call = self_->endpoint.in_call();
  if (in_call) return messages(), flush();
  call.group = self_->id;
  call.number = ++*self_->calls;
  self_->endpoint.begin(call);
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

DLPAR_INLINE Buffer Group::workspace(const Buffer& model) {
  return model.on_device ? self_->endpoint.port().scratch(model)
                         : room_in(workspace_, model.count, model.type);
}

DLPAR_INLINE detail::TwoLevels& Group::levels() {
  if (!self_->levels) self_->levels = self_->endpoint.job().wire()->make_levels(*self_);
  return *self_->levels;
}

DLPAR_INLINE Buffer Group::room_in(detail::HostArray<std::byte>& memory, Index count,
                                   NumberType type) {
  if (memory.size() < count * type.size) memory = detail::HostArray<std::byte>(count * type.size);
  return {memory.data(), count, type};
}

DLPAR_INLINE detail::Address Group::member(int peer) {
  if (peer < 0 || peer >= size()) {
    abort(detail::text("no rank ", peer, " in a group of ", size()));
  }
  return self_->members[peer];
}

// Aborting here, and not further up, lets a policy send from buffers of its own.
DLPAR_INLINE void Group::take(int peer, const Buffer& buffer, const Reduction* reduce) {
  abort_on_failure([&] { self_->endpoint.receive(member(peer), buffer, reduce); });
}

}  // namespace dlpar
