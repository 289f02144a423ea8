// Programs that start MPI themselves. That can be done once, so each suite is a run of its own.

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdint>
#include <vector>

#include <dlpar/comm/collectives/policies.hpp>
#include <dlpar/comm/communication_thread.hpp>
#include <dlpar/mpi.hpp>

#include "support/check.hpp"

using namespace dlpar;
using namespace dlpar::test;

namespace {

struct OwnMpi {
  explicit OwnMpi(int wanted) {
    int level = 0;
    MPI_Init_thread(nullptr, nullptr, wanted, &level);
    REQUIRE(level == wanted);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  }
  OwnMpi(const OwnMpi&) = delete;
  OwnMpi& operator=(const OwnMpi&) = delete;
  ~OwnMpi() { CHECK(MPI_Finalize() == MPI_SUCCESS); }

  int rank = 0;
};

int ranks_counted(Group& group) {
  std::vector ones(5000, 1);
  Ring::all_reduce(group, ones);
  return ones.back();
}

auto signal_handlers() {
  std::vector<void (*)(int)> handlers;
  for (const int signal : {SIGINT, SIGTERM, SIGSEGV, SIGABRT, SIGUSR1}) {
    struct sigaction action{};
    sigaction(signal, nullptr, &action);
    handlers.push_back(action.sa_handler);
  }
  return handlers;
}

void keeps_clear_of_the_programs_messages(int rank) {
  int heard = -1;
  MPI_Request listening = MPI_REQUEST_NULL;
  MPI_Irecv(&heard, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &listening);
  MpiGroup all(MPI_COMM_WORLD);
  CHECK(all.group().rank() == rank);
  CHECK(ranks_counted(all.group()) == 3);
  all.close();
  MPI_Send(&rank, 1, MPI_INT, (rank + 1) % 3, 0, MPI_COMM_WORLD);
  MPI_Wait(&listening, MPI_STATUS_IGNORE);
  CHECK(heard == (rank + 2) % 3);
}

void outlives_its_communicator(int rank) {
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, rank % 2, -rank, &half);
  MpiGroup reversed(half);
  MPI_Comm_free(&half);
  CHECK(reversed.group().rank() == (rank == 0 ? 1 : 0));
  CHECK(ranks_counted(reversed.group()) == (rank == 1 ? 1 : 2));
}

void leaves_mpi_usable_after_a_failure(int rank) {
  const auto work = [&] {
    const auto stop_if_odd = [&] {
      if (rank == 1) throw Error("destroyed its MpiGroup");
    };
    MpiGroup all(MPI_COMM_WORLD);
    stop_if_odd();
    ranks_counted(all.group());
  };
  check_throws<Error>(work, {"destroyed its MpiGroup"});
  int count = 1;
  MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  CHECK(count == 3);
}

}  // namespace

TEST_CASE("a group from a program's own communicator" * doctest::test_suite("single")) {
  check_throws<Error>([] { const MpiGroup early(MPI_COMM_WORLD); }, {"MPI is not running"});
  const OwnMpi mpi(MPI_THREAD_SINGLE);
  const auto handlers = signal_handlers();
  keeps_clear_of_the_programs_messages(mpi.rank);
  outlives_its_communicator(mpi.rank);
  leaves_mpi_usable_after_a_failure(mpi.rank);
  check_throws<Error>([] { const MpiGroup null(MPI_COMM_NULL); }, {"null"});

  check_throws<Error>([] { launch({.workers = 2}, [](Group&) {}); }, {"MPI_THREAD_MULTIPLE"});
  launch({}, [](Group& world) {
    CHECK(ranks_counted(world) == 3);
    check_throws<Error>([&] { const detail::CommunicationThread thread(world, "overlap"); },
                        {"overlap needs", "MPI_THREAD_MULTIPLE"});
  });
  CHECK(signal_handlers() == handlers);
}

TEST_CASE("launch in a program that has started MPI" * doctest::test_suite("multiple")) {
  {
    const OwnMpi mpi(MPI_THREAD_MULTIPLE);
    check_throws<Error>([&] { launch({.workers = 1 + mpi.rank}, [](Group&) {}); }, {"from 1 to 3"});
    // More often than MPICH has communicators, if they were not freed.
    for (int round = 0; round < 700; ++round) {
      launch({.workers = 1 + round % 2},
             [&](Group& world) { CHECK(world.size() == 3 + round % 2 * 3); });
    }
    launch({}, [](Group& /*world*/) {
      check_throws<Error>([] { launch({}, [](Group&) {}); }, {"across_processes = false"});
    });
  }
  check_throws<Error>([] { launch({}, [](Group&) {}); }, {"finalised"});
}

TEST_CASE("a message of more elements than an int counts" * doctest::test_suite("long")) {
  launch({}, [](Group& world) {
    constexpr Index length = (Index{1} << 31) + 4099;
    constexpr Index stride = 4099;
    std::vector<std::uint8_t> values(length);
    for (Index i = length - 1; i >= 0; i -= stride)
      values[i] = static_cast<std::uint8_t>(i % 31 + world.rank());
    OneToAll::all_reduce(world, values);
    Native::all_reduce(world, values);
    Index wrong = 0;
    for (Index i = length - 1; i >= 0; i -= stride) wrong += values[i] != 4 * (i % 31) + 2 ? 1 : 0;
    CHECK(wrong == 0);
  });
}
