#include <array>
#include <future>
#include <new>
#include <string>
#include <vector>

#include <dlpar/comm/agreement.hpp>
#include <dlpar/comm/collectives/policies.hpp>

#include "support/check.hpp"
#include "support/worlds.hpp"

namespace test_of_comm_failure {

using namespace dlpar;
using namespace dlpar::test;
using namespace std::chrono_literals;

/// Checks that every worker gets a `CommError` with these words, and the caller too.
void check_all_fail(int workers, FunctionRef<void(Group&)> work,
                    std::initializer_list<std::string_view> words) {
  check_throws<CommError>(
      [&] {
        launch_at_least(workers, [&](Group& world) {
          check_throws<CommError>([&] { work(world), world.barrier(); }, words);
        });
      },
      words);
}

TEST_SUITE("everywhere") {
  TEST_CASE_TEMPLATE("ranks that disagree are told so", P, Automatic, Ring, HalvingDoubling, Tree,
                     OneToAll, Native, ParameterServer) {
    for (int odd = 0; odd < 4; ++odd) {
      const std::string rank = "rank " + std::to_string(odd);
      // The second pair is long enough for other algorithms, and to be sent in pieces.
      for (const Index length : {100, 1'000'000}) {
        check_all_fail(4,
                       [&](Group& world) {
                         std::vector<float> values(world.rank() == odd ? length : 2 * length);
                         P::all_reduce(world, values);
                       },
                       {"all_reduce", rank, std::to_string(length) + " elements",
                        std::to_string(2 * length) + " elements"});
      }
      check_all_fail(4,
                     [&](Group& world) {
                       std::vector<float> values(8);
                       world.rank() == odd ? P::broadcast(world, values)
                                           : P::all_reduce(world, values);
                     },
                     {"all_reduce", "broadcast", rank});
    }
  }

  TEST_CASE("ranks that disagree on the type, the policy or the blocks are told so") {
    const auto check_odd_one = [](FunctionRef<void(Group&, bool)> work,
                                  std::initializer_list<std::string_view> words) {
      check_all_fail(2, [&](Group& world) { work(world, world.rank() == 1); }, words);
    };
    check_odd_one(
        [](Group& world, bool odd) {
          odd ? Ring::all_reduce(world, std::vector<int>(9))
              : Ring::all_reduce(world, std::vector<float>(9));
        },
        {"int32", "float32"});
    check_odd_one(
        [](Group& world, bool odd) {
          odd ? Ring::all_reduce(world, std::vector<int>(9))
              : Tree::all_reduce(world, std::vector<int>(9));
        },
        {"ring", "tree"});
    check_odd_one(
        [](Group& world, bool odd) {
          Ring::all_gather(world, std::vector<int>(6),
                           odd ? Partition{1, world.size(), 6} : Partition{6, world.size()});
        },
        {"blocks of other sizes"});
  }

  TEST_CASE("ranks that all wait to receive find out that they disagree") {
    check_all_fail(2,
                   [](Group& world) {
                     std::array values{0};
                     Ring::broadcast(world, values, world.rank() == 0 ? 1 : 0);
                   },
                   {"root 0", "root 1"});
  }

  TEST_CASE("a reduction that throws leaves nobody using freed memory") {
    for (int round = 0; round < 24; ++round) {
      const auto work = [&](Group& world) {
        std::vector<double> values(400'000, world.rank());
        const auto sum = [&](double a, double b) {
          if (world.rank() == round % 4) throw std::domain_error("no sum");
          return a + b;
        };
        round < 12 ? ParameterServer::all_reduce(world, values, sum)
                   : Automatic::all_reduce(world, values, sum);
        world.barrier();
      };
      check_throws<std::exception>([&] { launch_at_least(4, work); }, {"no sum"});
    }
  }

  TEST_CASE("a rank that skips a collective is named without waiting for the deadline") {
    for (const int root : {0, 1}) {
      for (const Index length : {1, 100'000}) {
        const auto work = [&](Group& world) {
          Group pair = world.split(world.rank() / 2);
          if (world.rank() == 0) Ring::broadcast(pair, std::vector<int>(length), root);
        };
        check_throws<CommError>([&] { launch_at_least(2, work, 1h); }, {"rank 1 has finished"});
      }
    }
  }

  TEST_CASE("abort fails every rank with the reason") {
    check_all_fail(3,
                   [](Group& world) {
                     if (world.rank() == 2) world.abort("the disk is on fire");
                   },
                   {"the disk is on fire"});
  }

  TEST_CASE("a failure that is shared leaves the group usable") {
    launch_at_least(3, [](Group& world) {
      const auto fail_on_one = [&] {
        if (world.rank() == 1) throw FileError("only here");
      };
      check_throws<FileError>([&] { detail::fail_together<FileError>(world, fail_on_one); },
                              {"only here"});
      world.barrier();
    });
  }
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

}  // namespace test_of_comm_failure
