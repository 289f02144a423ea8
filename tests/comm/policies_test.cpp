#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <vector>

#include <dlpar/comm/collectives/check_communicator.hpp>
#include <dlpar/comm/collectives/policies.hpp>

#include "support/check.hpp"
#include "support/worlds.hpp"

namespace test_of_comm_policies {

using namespace dlpar;
using namespace dlpar::test;
using namespace std::chrono_literals;

struct AllDefaults : Policy<AllDefaults> {
  static constexpr std::string_view name = "defaults";
};

/// Builds on other policies in the ways that a user might.
struct Layered : Policy<Layered> {
  static constexpr std::string_view name = "layered";

  static void run(Group& group, const AllReduce& call) {
    const Buffer copy = group.scratch(call.values.count, call.values.type);
    group.copy(copy, call.values);
    Automatic::execute(group, AllReduce{copy, call.reduce});
    group.copy(call.values, copy);
  }

  static constexpr Traffic cost(Collective collective, int ranks, Index bytes) {
    return collective == Collective::all_reduce ? Automatic::cost(collective, ranks, bytes)
                                                : Policy::cost(collective, ranks, bytes);
  }
};

void for_each_policy(FunctionRef<void(const detail::AnyCommunicator&)> test) {
  using Any = detail::AnyCommunicator;
  for (const Any& policy :
       {Any(Automatic{}), Any(Ring{}), Any(Butterfly{}), Any(HalvingDoubling{}), Any(Tree{}),
        Any(OneToAll{}), Any(Native{}), Any(ParameterServer{}), Any(AsynchronousServer{}),
        Any(ButterflyMixing{}), Any(AllDefaults{}), Any(Layered{})}) {
    INFO(std::string(policy.name()));
    test(policy);
  }
}

template <Numbers R, class Combine = std::plus<>>
void all_reduce(const detail::AnyCommunicator& policy, Group& group, R& values,
                Combine combine = {}) {
  policy.execute(group, AllReduce{Buffer::of(values), Reduction::of<NumberOf<R>>(combine)});
}

TEST_SUITE("everywhere") {
  TEST_CASE("every policy's collectives are right, and send what its cost says") {
    on_every_world([](Group& world) {
      for_each_policy([&](const detail::AnyCommunicator& policy) {
        // What MPI sends for its own collectives is not counted.
        const bool counted = policy.name() != Native::name || world.processes() == 1;
        CHECK(detail::check_on_group<float>(world, policy, {.cost = counted}).problem == "");
      });
    });
  }

  TEST_CASE("any arithmetic type and any reduction") {
    launch_at_least(5, [](Group& world) {
      for_each_policy([&](const detail::AnyCommunicator& policy) {
        std::array bits{static_cast<std::uint8_t>(1 << world.rank())};
        all_reduce(policy, world, bits, std::bit_or{});
        CHECK(bits[0] == (1 << world.size()) - 1);
        // max(0, -0) depends on the order of its operands.
        std::array values{1.0 * world.rank(), world.rank() % 2 == 0 ? 0.0 : -0.0};
        all_reduce(policy, world, values, [](double a, double b) { return std::max(a, b); });
        CHECK(values[0] == world.size() - 1);
        std::array negative{std::signbit(values[1]) ? 1 : 0};
        Ring::all_reduce(world, negative);
        CHECK((negative[0] % world.size() == 0 || policy.name() == Native::name));
      });
    });
  }

  TEST_CASE("every policy works in subgroups, apart from each other and from their parent") {
    launch_at_least(7, [](Group& world) {
      Group half = world.split(world.rank() % 2);
      CHECK(half.rank() == world.rank() / 2);
      std::array<int, 2> sums{};
      for (int rank = 0; rank < world.size(); ++rank) sums[rank % 2] += rank;
      for_each_policy([&](const detail::AnyCommunicator& policy) {
        std::vector sum(2000, world.rank());
        all_reduce(policy, half, sum);
        CHECK(sum.back() == sums[world.rank() % 2]);
        if (world.rank() % 2 == 0) half.barrier();
        all_reduce(policy, world, sum);
        CHECK(sum.back() == (world.size() + 1) / 2 * sums[0] + world.size() / 2 * sums[1]);
      });
    });
  }

  TEST_CASE("the default policy gives the ring's bits for long buffers") {
    on_every_world([](Group& world) {
      std::vector<float> values(150'001);
      for (Index i = 0; i < std::ssize(values); ++i)
        values[i] = Random(world.rank()).uniform(i) / 3;
      std::vector<float> by_ring = values;
      Automatic::all_reduce(world, values);
      Ring::all_reduce(world, by_ring);
      CHECK(values == by_ring);
    });
  }

  TEST_CASE("with several threads in a process, only the first talks to other processes") {
    launch_at_least(2 * processes(), [](Group& world) {
      std::vector<float> values(1200);
      Ring::all_reduce(world, values);
      // A half to the other thread to reduce, and the reduced half to the first.
      if (world.rank() % 2 == 1) CHECK(world.sent() == Traffic{2, 4800});
    });
  }
}

TEST_CASE("256 workers") {
  launch({.workers = 256}, [](Group& world) {
    for_each_policy([&](const detail::AnyCommunicator& policy) {
      std::vector<Index> values(300, world.rank());
      all_reduce(policy, world, values);
      CHECK(std::count(values.begin(), values.end(), 255 * 128) == 300);
    });
    std::array small{1};
    const Traffic before = world.sent();
    Automatic::all_reduce(world, small);
    CHECK((world.sent() - before).messages == 8);
  });
}

TEST_CASE("the textbook costs of an all-reduce") {
  const auto cost = [](auto policy) { return policy.cost(Collective::all_reduce, 8, 800); };
  CHECK(cost(Ring{}) == Traffic{14, 1400});
  CHECK(cost(Butterfly{}) == Traffic{3, 2400});
  CHECK(cost(HalvingDoubling{}) == Traffic{6, 1400});
  CHECK(cost(Tree{}) == Traffic{3, 2400});
  CHECK(cost(OneToAll{}) == Traffic{7, 5600});
  CHECK(cost(ParameterServer{}) == Traffic{14, 1400});
}

enum class Flaw : std::uint8_t { forgets_a_rank, hides_its_cost, always_sums, hangs };

template <Flaw Kind>
struct Flawed : Policy<Flawed<Kind>> {
  static constexpr std::string_view name = "flawed";

  static void run(Group& group, const AllReduce& call) {
    if (Kind == Flaw::forgets_a_rank && group.size() == 7 && group.rank() == 6) {
      std::fill_n(call.values.data, call.values.bytes(), std::byte{0});
    }
    if (Kind == Flaw::hangs) group.receive(group.neighbour(1), call.values);
    if (Kind == Flaw::hides_its_cost) return Butterfly::run(group, call);
    const bool sums = Kind == Flaw::always_sums && call.values.holds<float>();
    Ring::delegate(group, AllReduce{call.values, sums ? Reduction::sum<float>() : call.reduce});
  }
};

template <Flaw Kind>
void check_finds(std::string_view words, std::chrono::milliseconds deadline = 1min) {
  const CommunicatorCheck check = check_communicator<Flawed<Kind>>({.deadline = deadline});
  CHECK(!check);
  CHECK_MESSAGE(check.problem.find(words) != std::string::npos, check.problem);
}

TEST_CASE("check_communicator finds what is wrong with a policy") {
  CHECK(check_communicator<AllDefaults>());
  check_finds<Flaw::forgets_a_rank>("of 7: the sum is wrong");
  check_finds<Flaw::hides_its_cost>("its cost is 2 messages");
  check_finds<Flaw::always_sums>("a maximum is wrong");
  check_finds<Flaw::hangs>("deadline", 200ms);
}

}  // namespace test_of_comm_policies
