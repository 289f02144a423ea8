// Whether what the workers of a group are about to allocate fits, where they share a process, a
// cgroup or a machine.
#pragma once

#include <optional>
#include <string>

#include <dlpar/comm/group.hpp>

namespace dlpar::detail {

/// Of the limit that is overdrawn the most.
struct Shortage {
  double needed = 0;  ///< By all the workers under it.
  double free = 0;
  int workers = 0;
  std::string words;  ///< "need ... but ...".

  /// Of what is needed, with a margin for the small things that nobody counts.
  double share_that_fits() const { return margin * free / needed; }

  static constexpr double margin = 0.9;
};

/// Collective, and the same on every worker. Each is about to allocate `bytes` more.
std::optional<Shortage> find_shortage(Group& group, double bytes);

}  // namespace dlpar::detail

#ifndef DLPAR_COMPILED
#include <dlpar/comm/memory_budget_impl.hpp>
#endif
