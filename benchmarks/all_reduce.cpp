// Times an all-reduce of floats on the processes that mpirun starts: MPI's own, each of our
// policies over MPI, and our default policy on as many threads of the first process. They take
// turns, so a slow minute of the machine falls on all alike.

#include <sched.h>

#include <algorithm>
#include <chrono>
#include <iomanip>
#include <iostream>
#include <string>
#include <vector>

#include <dlpar/comm/collectives/policies.hpp>
#include <dlpar/mpi.hpp>
#include <dlpar/tensor/tensor.hpp>

#include "command_line.hpp"
#include "timing.hpp"

using namespace dlpar;

namespace {

struct Settings {
  Index smallest = 4;
  Index largest = 256 << 20;
  Index rounds = 9;
  std::string comm = "all";
  bool json = false;
};

struct Contender {
  std::string name;
  void (*all_reduce)(Group&, std::span<float>);
  std::vector<double> seconds = {};
};

template <Communicator C>
Contender contender() {
  return {std::string(C::name),
          [](Group& group, std::span<float> values) { C::all_reduce(group, values); }};
}

std::vector<Contender> policies() {
  return {contender<Automatic>(),       contender<Ring>(),  contender<Butterfly>(),
          contender<HalvingDoubling>(), contender<Tree>(),  contender<OneToAll>(),
          contender<ParameterServer>(), contender<Native>()};
}

void mpi_all_reduce(Group& /*group*/, std::span<float> values) {
  MPI_Allreduce(MPI_IN_PLACE, values.data(), static_cast<int>(values.size()), MPI_FLOAT, MPI_SUM,
                MPI_COMM_WORLD);
}

/// Of one call, on the slowest rank. Zeros stay finite however often they are summed.
double seconds_per_call(Group& group, const Contender& contender, std::span<float> zeros) {
  const auto bytes = static_cast<Index>(zeros.size_bytes());
  const Index calls = std::clamp<Index>((64 << 20) / bytes, 1, 2000);
  contender.all_reduce(group, zeros);
  group.barrier();
  std::array seconds{seconds_of([&] {
    for (Index call = 0; call < calls; ++call) contender.all_reduce(group, zeros);
  })};
  Tree::all_reduce(group, seconds, [](double a, double b) { return std::max(a, b); });
  return seconds[0] / static_cast<double>(calls);
}

/// mpirun binds a process to one core, which its threads would have to share.
void on_all_cores(FunctionRef<void()> work) {
#ifdef __linux__
  cpu_set_t bound;
  cpu_set_t all;
  CPU_ZERO(&all);
  for (int core = 0; core < CPU_SETSIZE; ++core) CPU_SET(core, &all);
  sched_getaffinity(0, sizeof bound, &bound);
  sched_setaffinity(0, sizeof all, &all);
  work();
  sched_setaffinity(0, sizeof bound, &bound);
#else
  work();
#endif
}

double seconds_on_threads(const Contender& contender, std::vector<Tensor<float>>& buffers) {
  double seconds = 0;
  on_all_cores([&] {
    launch({.workers = static_cast<int>(buffers.size()), .across_processes = false},
           [&](Group& threads) {
             const double own = seconds_per_call(threads, contender, buffers[threads.rank()]);
             if (threads.rank() == 0) seconds = own;
           });
  });
  return seconds;
}

void report(const Settings& settings, Index bytes, std::vector<Contender>& contenders) {
  if (settings.json) {
    JsonFields fields{{"bytes", bytes}};
    for (Contender& one : contenders) fields.emplace_back(one.name, 1e6 * median(one.seconds));
    return print_json(fields);
  }
  const auto width = [](const Contender& one) {
    return std::max(static_cast<int>(one.name.size()), 9) + 1;
  };
  if (bytes == settings.smallest) {
    std::cout << "microseconds for each all-reduce\n     bytes";
    for (const Contender& one : contenders) std::cout << std::setw(width(one)) << one.name;
    std::cout << '\n';
  }
  std::cout << std::setw(10) << bytes << std::fixed << std::setprecision(1);
  for (Contender& one : contenders) std::cout << std::setw(width(one)) << 1e6 * median(one.seconds);
  std::cout << '\n' << std::flush;
}

void measure(const Settings& settings, Group& world, Index bytes) {
  std::vector<Contender> contenders{contender<Automatic>(), {"MPI_Allreduce", &mpi_all_reduce}};
  for (const Contender& policy : policies()) {
    if (settings.comm == policy.name) contenders[0] = policy;
    if (settings.comm == policy.name || settings.comm == "all") contenders.push_back(policy);
  }
  Contender& threads = contenders[0];
  threads.name = "threads";

  const Shape shape{bytes / static_cast<Index>(sizeof(float))};
  std::vector<Tensor<float>> buffers(world.rank() == 0 ? world.size() : 1, Tensor<float>(shape));
  for (Index round = 0; round < settings.rounds; ++round) {
    if (world.rank() == 0) threads.seconds.push_back(seconds_on_threads(threads, buffers));
    world.barrier();  // in which the other processes sleep
    for (Contender& one : std::span(contenders).subspan(1)) {
      one.seconds.push_back(seconds_per_call(world, one, buffers[0]));
    }
  }
  if (world.rank() == 0) report(settings, bytes, contenders);
}

}  // namespace

int main(int argc, char** argv) {
  Settings settings;
  std::vector<std::string> names{"all"};
  for (const Contender& policy : policies()) names.push_back(policy.name);
  CommandLine command_line("Times all-reduce beside MPI's. Start it with mpirun -n 2 or more.");
  command_line.count("--smallest", settings.smallest, 4, Index{4} << 30,
                     "Bytes of the first buffer");
  command_line.count("--largest", settings.largest, 4, Index{4} << 30, "Bytes of the last buffer");
  command_line.count("--rounds", settings.rounds, 1, 1000, "Turns of each; the median is shown");
  command_line.choice("--comm", settings.comm, names, "The policy, over MPI and on threads");
  command_line.flag("--json", settings.json, "Print a line of JSON for each size, in microseconds");
  return command_line.run(argc, argv, [&] {
    launch({.workers = 1}, [&](Group& world) {
      if (world.size() == 1) throw Error("start this with mpirun -n 2 or more");
      for (Index bytes = settings.smallest; bytes <= settings.largest; bytes *= 4) {
        measure(settings, world, bytes);
      }
    });
  });
}
