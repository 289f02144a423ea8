#include <algorithm>
#include <array>
#include <atomic>
#include <numeric>
#include <vector>

#include <dlpar/comm/collectives/ring.hpp>
#include <dlpar/tensor/tensor.hpp>

#include "support/check.hpp"
#include "support/worlds.hpp"

namespace test_of_comm_group {

using namespace dlpar;
using namespace dlpar::test;

int larger(int a, int b) { return std::max(a, b); }

void reduce_views(Group& world) {
  Tensor<int> values({2, 2}, {1, 2, world.rank(), 4});
  Ring::all_reduce(world, values.view()[1], larger);
  CHECK(values == Tensor<int>({2, 2}, {1, 2, 1, 4}));
  check_throws<ShapeError>([&] { Ring::all_reduce(world, values.view().slice(1, {0, 1})); },
                           {"gaps"});
}

TEST_CASE("plain functions and contiguous views will do; views with gaps are refused") {
  launch({.workers = 2}, reduce_views);
}

TEST_CASE("nobody passes a barrier before all have reached it") {
  std::atomic<int> arrived = 0;
  launch({.workers = 6}, [&](Group& world) {
    for (int round = 1; round <= 20; ++round) {
      ++arrived;
      world.barrier();
      CHECK(arrived >= 6 * round);
    }
  });
}

TEST_SUITE("everywhere") {
  TEST_CASE("blocks of any lengths are gathered and scattered") {
    on_every_world([](Group& world) {
      std::vector<Index> lengths(world.size());
      for (int rank = 0; rank < world.size(); ++rank) lengths[rank] = rank % 3 * 900 * rank;
      const UnevenPartition blocks(lengths);
      std::vector<int> expected(blocks.elements());
      std::iota(expected.begin(), expected.end(), 0);
      const int root = world.size() / 2;

      std::vector<int> own(lengths[world.rank()]);
      scatter(world, world.rank() == root ? expected : std::vector<int>{}, own, blocks, root);
      CHECK(std::equal(own.begin(), own.end(), expected.begin() + blocks[world.rank()].begin));
      std::vector<int> all(world.rank() == 0 ? blocks.elements() : 0);
      gather(world, own, all, blocks);
      if (world.rank() == 0) CHECK(all == expected);
    });
  }

  TEST_CASE("a launch may keep to its own process, even inside another") {
    launch_at_least(1, [](Group& /*world*/) {
      launch({.workers = 2, .across_processes = false}, [](Group& threads) {
        std::array count{1};
        Ring::all_reduce(threads, count);
        CHECK(count[0] == 2);
      });
    });
  }
}

}  // namespace test_of_comm_group
