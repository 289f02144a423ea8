#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <vector>

#include <dlpar/comm/agreement.hpp>
#include <dlpar/comm/collectives/butterfly.hpp>
#include <dlpar/comm/memory_budget.hpp>
#include <dlpar/comm/transport/membership.hpp>
#include <dlpar/core/compiled.hpp>
#include <dlpar/core/memory.hpp>

namespace dlpar::detail {

DLPAR_INLINE std::optional<Shortage> find_shortage(Group& group, double bytes) {
  // Small trainers are made by the thousand, and need not read /proc.
  constexpr double negligible = 16e6;
  std::array matters{static_cast<std::uint64_t>(bytes * group.size() >= negligible)};
  take_greatest(group, matters);
  if (matters[0] == 0) return std::nullopt;

  // Each worker tells the ids of its limits, and what it needs and already uses under each.
  constexpr Index most_limits = 6;
  constexpr Index width = 1 + 2 * most_limits;
  constexpr double beyond_any_machine = 1e18;
  std::vector<MemoryLimit> limits = memory_limits();
  limits.resize(std::min(std::ssize(limits), most_limits));
  std::vector<std::uint64_t> claims(width * group.size());
  const auto claim_of = [&](int rank) { return std::span(claims).subspan(width * rank, width); };
  const std::span own = claim_of(group.rank());
  own[0] = static_cast<std::uint64_t>(std::min(bytes, beyond_any_machine));
  for (std::size_t i = 0; i < limits.size(); ++i) {
    own[1 + 2 * i] = limits[i].id;
    if (!group.membership().starts_process(group.rank())) continue;
    own[2 + 2 * i] =
        static_cast<std::uint64_t>(bytes_listed("/proc/self/status", limits[i].counts));
  }
  take_greatest(group, claims);  // The others' are still zero.

  Shortage worst;
  double overdraft = 1;
  for (const MemoryLimit& limit : limits) {
    Shortage sum{.free = limit.bytes, .words = ""};
    for (int rank = 0; rank < group.size(); ++rank) {
      const std::span claim = claim_of(rank);
      for (Index i = 1; i < width; i += 2) {
        if (claim[i] != limit.id) continue;
        sum.needed += static_cast<double>(claim[0]);
        sum.free = std::max(sum.free - static_cast<double>(claim[i + 1]), 1.0);
        ++sum.workers;
      }
    }
    if (sum.needed <= overdraft * sum.free) continue;
    overdraft = sum.needed / sum.free;
    sum.words =
        text("need ", megabytes(sum.needed), " of memory",
             sum.workers > 1 ? text(" for ", sum.workers, " workers") : "", ", but ", limit.name,
             " has ", megabytes(limit.bytes), ", of which ", megabytes(sum.free), " are left");
    worst = sum;
  }

  // Positive reals are in the order of their bits.
  std::vector<std::uint64_t> overdrafts(group.size());
  overdrafts[group.rank()] = std::bit_cast<std::uint64_t>(overdraft);
  take_greatest(group, overdrafts);
  const auto greatest = std::max_element(overdrafts.begin(), overdrafts.end());
  if (std::bit_cast<double>(*greatest) <= 1) return std::nullopt;
  const int root = static_cast<int>(greatest - overdrafts.begin());
  std::array sizes{worst.needed, worst.free, static_cast<double>(worst.workers)};
  Butterfly::broadcast(group, sizes, root);
  return Shortage{sizes[0], sizes[1], static_cast<int>(sizes[2]),
                  words_of(group, root, worst.words)};
}

}  // namespace dlpar::detail
