#pragma once

#include <cstdint>
#include <span>

#include <dlpar/comm/collectives/shared_memory.hpp>
#include <dlpar/comm/transport/membership.hpp>
#include <dlpar/core/compiled.hpp>

namespace dlpar::detail {

class SharedMemory {
 public:
  static void run(Group& group, const AllReduce& call) {
    const Partition blocks{call.values.count, group.size()};
    for (int hop = 1; hop < group.size(); ++hop) {
      group.send(group.neighbour(hop), call.values[blocks[group.neighbour(hop)]]);
    }
    const Buffer room = group.workspace({nullptr, group.size(), NumberType::of<std::uintptr_t>()});
    const std::span copies(reinterpret_cast<std::byte**>(room.data), group.size());
    const Buffer own = call.values[blocks[group.rank()]];
    copies.back() = own.data;
    borrow_from(1, group, own, copies, call.reduce);
  }

 private:
  static constexpr Index tile_bytes = 8 << 10;

  /// By recursion, so that whatever has been borrowed is given back if a later wait throws.
  static void borrow_from(int hop, Group& group, const Buffer& own, std::span<std::byte*> copies,
                          const Reduction& reduce) {
    if (hop == group.size()) return reduce_all(own, copies, reduce);
    Membership& self = group.membership();
    self.endpoint.rewrite(self.members[group.neighbour(hop)], own, [&](std::byte* theirs) {
      copies[hop - 1] = theirs;
      borrow_from(hop + 1, group, own, copies, reduce);
    });
  }

  static void reduce_all(const Buffer& own, std::span<std::byte*> copies, const Reduction& reduce) {
    const Index length = tile_bytes / own.type.size;
    for (Index first = 0; first < own.count; first += length) {
      const auto tile = [&](std::size_t copy) {
        return Buffer{copies[copy], own.count, own.type}[piece(first, length, own.count)];
      };
      const std::size_t last = copies.size() - 1;
      for (std::size_t i = 1; i <= last; ++i) reduce(tile(i), tile(i).data, tile(i - 1).data);
      for (std::size_t i = 0; i < last; ++i) tile(i).copy_from(tile(last).data);
    }
  }
};

DLPAR_INLINE void all_reduce_in_shared_memory(Group& group, const AllReduce& call) {
  SharedMemory::run(group, call);
}

}  // namespace dlpar::detail
