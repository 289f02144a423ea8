// Measures this machine and its links, for the planner. Start it as the training will be started.

#include <iostream>
#include <string>

#include <dlpar/perf.hpp>
#include <dlpar/perf_io.hpp>

#include "device.hpp"

using namespace dlpar;

int main(int argc, char** argv) {
  Cluster cluster;
  DeviceFlags device;
  std::string profile = "machine.json";
  Index rounds = 3;
  CommandLine command_line("Measures this machine and its links, for the planner.");
  cluster.add_worker_flags(command_line);
  device.add_to(command_line);
  command_line.path("--profile", profile, "The file to write");
  command_line.count("--rounds", rounds, 1, 1000, "Of the micro-benchmarks; the fastest counts");
  return command_line.run(argc, argv, [&] {
    device.switch_program(argv, cluster);
    launch(cluster.launch_options(), [&](Group& world) {
      if (world.rank() == 0) io::require_writable(profile);
      const perf::Machine machine = perf::calibrate<Device>(
          world, {device.trainer_options(cluster).backend, static_cast<int>(rounds)});
      if (world.rank() != 0) return;
      io::save_profile(machine, profile);
      std::cout << "wrote " << printable(profile) << "; use it with planner --device\n";
    });
  });
}
