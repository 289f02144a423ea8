#include <array>
#include <future>
#include <new>
#include <string>
#include <vector>

#include <dlpar/comm/agreement.hpp>
#include <dlpar/comm/butterfly.hpp>
#include <dlpar/comm/launch.hpp>
#include <dlpar/comm/parameter_server.hpp>
#include <dlpar/comm/ring.hpp>

#include "support/check.hpp"

using namespace dlpar;
using namespace dlpar::test;
using namespace std::chrono_literals;

namespace {

/// Checks that every worker gets a `CommError` with these words, and the caller too.
void check_all_fail(int workers, FunctionRef<void(Group&)> work,
                    std::initializer_list<std::string_view> words) {
  check_throws<CommError>(
      [&] {
        launch({.workers = workers}, [&](Group& world) {
          check_throws<CommError>([&] { work(world), world.barrier(); }, words);
        });
      },
      words);
}

}  // namespace

TEST_CASE_TEMPLATE("ranks that disagree are told so", P, Ring, Butterfly, ParameterServer) {
  for (int odd = 0; odd < 4; ++odd) {
    const std::string rank = "rank " + std::to_string(odd);
    check_all_fail(4,
                   [&](Group& world) {
                     std::vector<float> values(world.rank() == odd ? 100 : 200);
                     P::all_reduce(world, values);
                   },
                   {"all_reduce", rank, "100 elements", "200 elements"});
    check_all_fail(4,
                   [&](Group& world) {
                     std::vector<float> values(8);
                     world.rank() == odd ? P::broadcast(world, values)
                                         : P::all_reduce(world, values);
                   },
                   {"all_reduce", "broadcast", rank});
  }
}

TEST_CASE("ranks that all wait to receive find out that they disagree") {
  check_all_fail(2,
                 [](Group& world) {
                   std::array values{0};
                   Ring::broadcast(world, values, 1 - world.rank());
                 },
                 {"from rank 0", "from rank 1"});
}

TEST_CASE("a worker that fails at the start stops the others, and the caller gets its exception") {
  std::atomic<int> stopped = 0;
  const auto work = [&](Group& world) {
    if (world.rank() == 1) throw std::bad_alloc();
    std::vector<float> values(1000);
    check_throws<CommError>([&] { Ring::all_reduce(world, values); }, {"rank 1", "bad_alloc"});
    ++stopped;
  };
  CHECK_THROWS_AS(launch({.workers = 3}, work), std::bad_alloc);
  CHECK(stopped == 2);
}

TEST_CASE("a reduction that throws leaves nobody reading freed memory") {
  for (int round = 0; round < 30; ++round) {
    const auto work = [&](Group& world) {
      std::vector<double> values(20000, world.rank());
      ParameterServer::all_reduce(world, values, [&](double a, double b) {
        if (world.rank() == round % 4) throw std::domain_error("no sum");
        return a + b;
      });
      world.barrier();
    };
    CHECK_THROWS_AS(launch({.workers = 4}, work), std::domain_error);
  }
}

TEST_CASE("a rank that skips a collective is named without waiting for the deadline") {
  for (const int root : {0, 1}) {
    const auto work = [&](Group& world) {
      std::array values{1};
      if (world.rank() == 0) Ring::broadcast(world, values, root);
    };
    check_throws<CommError>([&] { launch({.workers = 2}, work); },
                            {"rank 1 has finished", "broadcast"});
  }
}

TEST_CASE("a stalled rank is named at the deadline") {
  std::promise<void> gave_up;
  const auto work = [&](Group& world) {
    if (world.rank() == 2) return gave_up.get_future().wait();
    std::array values{1, 2, 3, 4};
    CHECK_THROWS_AS(Ring::all_reduce(world, values), CommError);
    if (world.rank() == 0) gave_up.set_value();
  };
  check_throws<CommError>([&] { launch({.workers = 4, .deadline = 700ms}, work); },
                          {"waited for rank 2", "all_reduce", "0.7 s"});
}

TEST_CASE("abort fails every rank with the reason") {
  check_all_fail(3,
                 [](Group& world) {
                   if (world.rank() == 2) world.abort("the disk is on fire");
                 },
                 {"the disk is on fire"});
}

TEST_CASE("a failure that is shared leaves the group usable") {
  launch({.workers = 3}, [](Group& world) {
    const auto fail_on_one = [&] {
      if (world.rank() == 1) throw FileError("only here");
    };
    check_throws<FileError>([&] { detail::fail_together<FileError>(world, fail_on_one); },
                            {"only here"});
    world.barrier();
  });
}

TEST_CASE("bad arguments are refused") {
  check_throws<Error>([] { launch({.workers = 0}, [](Group&) {}); }, {"workers", "not 0"});
  check_throws<Error>([] { launch({.deadline = 0ms}, [](Group&) {}); }, {"deadline"});
  launch({.workers = 2}, [](Group& world) {
    std::array values{1, 2, 3};
    check_throws<Error>([&] { Ring::broadcast(world, values, 2); }, {"no rank 2"});
    check_throws<ShapeError>([&] { Ring::all_gather(world, values, {4, 2}); },
                             {"3 elements", "of 4"});
  });
}
