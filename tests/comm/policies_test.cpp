#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <vector>

#include <dlpar/comm/butterfly.hpp>
#include <dlpar/comm/launch.hpp>
#include <dlpar/comm/parameter_server.hpp>
#include <dlpar/comm/ring.hpp>
#include <dlpar/tensor/tensor.hpp>

#include "support/check.hpp"

using namespace dlpar;
using namespace dlpar::test;

namespace {

struct AllDefaults : Policy<AllDefaults> {
  static constexpr std::string_view name = "defaults";
};

constexpr std::array worker_counts{1, 2, 3, 4, 5, 6, 7, 8, 9, 13};

std::vector<float> values_of(int rank, Index length) {
  std::vector<float> values(length);
  for (Index i = 0; i < length; ++i) values[i] = Random(rank).uniform(i) / 3;
  return values;
}

std::vector<double> exact_sum(int workers, Index length) {
  std::vector<double> sum(length);
  for (int rank = 0; rank < workers; ++rank) {
    const auto values = values_of(rank, length);
    for (Index i = 0; i < length; ++i) sum[i] += values[i];
  }
  return sum;
}

template <class T>
std::span<const T> part(const std::vector<T>& values, Range range) {
  return std::span(values).subspan(range.begin, range.size());
}

void for_each_setup(FunctionRef<void(int workers, Index length)> test) {
  for (const int workers : worker_counts) {
    for (const Index length : {0, 1, workers - 1, workers + 1, 1000}) test(workers, length);
  }
}

}  // namespace

TYPE_TO_STRING(AllDefaults);
#define POLICIES Ring, Butterfly, ParameterServer, AllDefaults

TEST_CASE_TEMPLATE("all_reduce gives the sum, with the same bits on every rank", P, POLICIES) {
  for_each_setup([](int workers, Index length) {
    std::vector<std::vector<float>> results(workers);
    launch({.workers = workers}, [&](Group& world) {
      results[world.rank()] = values_of(world.rank(), length);
      P::all_reduce(world, results[world.rank()]);
    });
    INFO(workers, " workers, length ", length);
    CHECK(relative_error(results[0], exact_sum(workers, length)) < 1e-6);
    CHECK(std::count(results.begin(), results.end(), results[0]) == workers);
  });
}

TEST_CASE_TEMPLATE("reduce_scatter, all_gather and broadcast move the right blocks", P, POLICIES) {
  for_each_setup([](int workers, Index count) {
    const Partition blocks{count, workers, 2};
    const auto sum = exact_sum(workers, blocks.elements());
    launch({.workers = workers}, [&](Group& world) {
      INFO(workers, " workers, ", count, " items");
      auto values = values_of(world.rank(), blocks.elements());
      P::reduce_scatter(world, values, blocks);
      const Range own = blocks[world.rank()];
      CHECK(relative_error(part(values, own), part(sum, own)) < 1e-6);

      values = values_of(world.rank(), blocks.elements());
      P::all_gather(world, values, blocks);
      for (int rank = 0; rank < workers; ++rank) {
        const auto theirs = values_of(rank, blocks.elements());
        CHECK(relative_error(part(values, blocks[rank]), part(theirs, blocks[rank])) == 0);
      }

      for (const int root : {0, workers / 2, workers - 1}) {
        values = values_of(world.rank(), count);
        P::broadcast(world, values, root);
        CHECK(values == values_of(root, count));
      }
    });
  });
}

TEST_CASE_TEMPLATE("any arithmetic type and any reduction", P, POLICIES) {
  std::array<double, 5> zeros{};
  launch({.workers = 5}, [&](Group& world) {
    std::array bits{static_cast<std::uint8_t>(1 << world.rank())};
    P::all_reduce(world, bits, std::bit_or{});
    CHECK(bits[0] == 31);
    // max(0, -0) depends on the order of its operands.
    std::array values{1.0 * world.rank(), world.rank() % 2 == 0 ? 0.0 : -0.0};
    P::all_reduce(world, std::span(values), [](double a, double b) { return std::max(a, b); });
    CHECK(values[0] == 4);
    zeros[world.rank()] = values[1];
  });
  for (const double zero : zeros) CHECK(std::signbit(zero) == std::signbit(zeros[0]));
}

TEST_CASE_TEMPLATE("a policy sends what its cost says", P, POLICIES) {
  using enum Collective;
  for (const int workers : worker_counts) {
    for (const Collective collective : {all_reduce, reduce_scatter, all_gather, broadcast}) {
      const Partition blocks{Index{10} * workers, workers};
      std::vector<Traffic> sent(workers);
      launch({.workers = workers}, [&](Group& world) {
        std::vector<float> values(blocks.count);
        if (collective == all_reduce) P::all_reduce(world, values);
        if (collective == reduce_scatter) P::reduce_scatter(world, values, blocks);
        if (collective == all_gather) P::all_gather(world, values, blocks);
        if (collective == broadcast) P::broadcast(world, values);
        sent[world.rank()] = world.sent();
      });
      Traffic most;
      for (const Traffic& one : sent) {
        most = {std::max(most.messages, one.messages), std::max(most.bytes, one.bytes)};
      }
      INFO(workers, " workers, collective ", static_cast<int>(collective));
      const Traffic stated = P::cost(collective, workers, 4 * blocks.count);
      CHECK(most.messages == stated.messages);
      CHECK(most.bytes == stated.bytes);
    }
  }
}

TEST_CASE("the textbook costs of an all-reduce") {
  static_assert(Ring::cost(Collective::all_reduce, 8, 800) == Traffic{14, 1400});
  static_assert(Butterfly::cost(Collective::all_reduce, 8, 800) == Traffic{3, 2400});
  CHECK(ParameterServer::cost(Collective::all_reduce, 8, 800) == Traffic{14, 1400});
}

namespace {

int larger(int a, int b) { return std::max(a, b); }

void reduce_views(Group& world) {
  Tensor<int> values({2, 2}, {1, 2, world.rank(), 4});
  Ring::all_reduce(world, values.view()[1], larger);
  CHECK(values == Tensor<int>({2, 2}, {1, 2, 1, 4}));
  check_throws<ShapeError>([&] { Ring::all_reduce(world, values.view().slice(1, {0, 1})); },
                           {"gaps"});
}

}  // namespace

TEST_CASE("plain functions and contiguous views will do; views with gaps are refused") {
  launch({.workers = 2}, reduce_views);
}

TEST_CASE("subgroups work apart from each other and from their parent") {
  launch({.workers = 7}, [](Group& world) {
    Group half = world.split(world.rank() % 2);
    CHECK(half.rank() == world.rank() / 2);
    std::array sum{world.rank()};
    Ring::all_reduce(half, sum);
    CHECK(sum[0] == (world.rank() % 2 == 0 ? 12 : 9));
    if (world.rank() % 2 == 0) half.barrier();
    Butterfly::all_reduce(world, sum);
    CHECK(sum[0] == 4 * 12 + 3 * 9);
  });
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
