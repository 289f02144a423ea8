// The cases of the suite "everywhere" run on threads, and again as processes under mpirun. So each
// rank must reach its verdict from what it holds itself.
#pragma once

#include <doctest/doctest.h>

#include <chrono>

#include <dlpar/comm/launch.hpp>
#include <dlpar/comm/transport/launcher.hpp>

namespace dlpar::test {

inline int processes() { return static_cast<int>(detail::find_launcher().tasks); }

/// On `ranks` ranks, or as few more as the processes allow.
inline void launch_at_least(int ranks, FunctionRef<void(Group&)> work,
                            std::chrono::milliseconds deadline = std::chrono::minutes(2)) {
  launch({(ranks + processes() - 1) / processes(), deadline}, work);
}

/// On 1 to 9 and 13 threads; or on every process, with one thread and with two.
inline void on_every_world(FunctionRef<void(Group&)> work) {
  for (const int workers : {1, 2, 3, 4, 5, 6, 7, 8, 9, 13}) {
    if (processes() > 1 && workers > 2) return;
    launch_at_least(workers * processes(), [&](Group& world) {
      INFO("rank ", world.rank(), " of ", world.size());
      REQUIRE(world.size() == workers * processes());
      work(world);
    });
  }
}

}  // namespace dlpar::test
