#pragma once

#include <dlpar/comm/group.hpp>
#include <dlpar/core/partition.hpp>

namespace dlpar::detail {

/// Which ranks work and which serve. Every parameter is divided among the servers by ranges of
/// elements, since a single tensor may be most of a network.
struct Servers {
  /// With no `dedicated` servers, every worker is also a server.
  Servers(const Group& group, int dedicated)
      : workers(group.size() - dedicated),
        count(dedicated > 0 ? dedicated : workers),
        first_rank(group.size() - count),
        own(group.rank() - first_rank),
        works(group.rank() < workers) {}

  bool serves() const { return own >= 0; }
  Range shard(Index size, int server) const { return Partition{size, count}[server]; }

  int workers;  ///< They are the first ranks.
  int count;
  int first_rank;
  int own;  ///< This rank's number among the servers; negative if it is none.
  bool works;
};

}  // namespace dlpar::detail
