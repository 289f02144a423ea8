#include <doctest/doctest.h>

#include <dlpar/comm/memory_budget.hpp>

#include "support/worlds.hpp"

namespace test_of_comm_memory_budget {

using namespace dlpar;

TEST_CASE("what the workers of a machine need is added up, and all are told of a shortage" *
          doctest::test_suite("everywhere")) {
  test::launch_at_least(3, [](Group& world) {
    CHECK(!detail::find_shortage(world, 1));
    CHECK(!detail::find_shortage(world, world.rank() == 1 ? 2e7 : 0));

    const double ranks = world.size();
    const auto shortage = detail::find_shortage(world, 1e15 * (world.rank() + 1));
    REQUIRE(shortage);
    CHECK(shortage->needed == 1e15 * ranks * (ranks + 1) / 2);
    CHECK(shortage->workers == world.size());
    CHECK(shortage->words.starts_with("need "));
  });
}

}  // namespace test_of_comm_memory_budget
