// Blocks of any lengths to and from one rank. Each goes straight there, so no policy is involved.
#pragma once

#include <concepts>
#include <type_traits>

#include <dlpar/comm/collectives/blocks.hpp>
#include <dlpar/comm/group.hpp>

namespace dlpar {
namespace detail {

inline void require_rank(const char* operation, const Group& group, int rank) {
  if (rank >= 0 && rank < group.size()) return;
  throw Error(text(operation, ": no rank ", rank, " in a group of ", group.size()));
}

/// Checks the sizes, and runs `messages` as one collective.
inline void with_root(const char* operation, Group& group, const Buffer& own, const Buffer& all,
                      const Blocks& blocks, int root, FunctionRef<void()> messages) {
  require_rank(operation, group, root);
  group.collective({.operation = operation,
                    .count = blocks.elements(),
                    .type = own.type,
                    .root = root,
                    .blocks = blocks.fingerprint()},
                   [&] {
                     const Index total = group.rank() == root ? all.count : blocks.elements();
                     blocks.require(operation, total, group.size());
                     const Index expected = blocks[group.rank()].size();
                     if (own.count != expected) {
                       throw ShapeError(text(operation, ": the block of rank ", group.rank(),
                                             " has ", expected, " elements, not ", own.count));
                     }
                     messages();
                   });
}

}  // namespace detail

/// Collective: on `root`, block r of `all` becomes rank r's `own`. Elsewhere `all` is not used.
template <ReadableNumbers Own, Numbers All>
  requires std::same_as<std::remove_const_t<NumberOf<Own>>, NumberOf<All>>
void gather(Group& group, Own&& own, All&& all, const Blocks& blocks, int root = 0) {
  const Buffer block = Buffer::to_send(own);
  const Buffer whole = Buffer::of(all);
  detail::with_root("gather", group, block, whole, blocks, root, [&] {
    if (group.rank() != root) return group.send(root, block);
    group.copy(whole[blocks[root]], block);
    for (int i = 1; i < group.size(); ++i) {
      group.receive(group.neighbour(i), whole[blocks[group.neighbour(i)]]);
    }
  });
}

/// Collective: rank r's `own` becomes block r of `all` on `root`. Elsewhere `all` is not used.
template <ReadableNumbers All, Numbers Own>
  requires std::same_as<std::remove_const_t<NumberOf<All>>, NumberOf<Own>>
void scatter(Group& group, All&& all, Own&& own, const Blocks& blocks, int root = 0) {
  const Buffer whole = Buffer::to_send(all);
  const Buffer block = Buffer::of(own);
  detail::with_root("scatter", group, block, whole, blocks, root, [&] {
    if (group.rank() != root) return group.receive(root, block);
    for (int i = 1; i < group.size(); ++i) {
      group.send(group.neighbour(i), whole[blocks[group.neighbour(i)]]);
    }
    group.copy(block, whole[blocks[root]]);
  });
}

}  // namespace dlpar
