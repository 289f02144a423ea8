// Devices and links as data. Times are in seconds, and a gigabyte is 10^9 bytes.
#pragma once

#include <array>
#include <cmath>
#include <functional>
#include <map>
#include <string>

#include <dlpar/core/error.hpp>
#include <dlpar/core/finite.hpp>
#include <dlpar/core/index.hpp>

namespace dlpar::perf {

/// What a kernel takes for a call, a FLOP, a byte of activations, a byte of weights, and a byte of
/// its own intermediate results.
using UnitTimes = std::array<double, 5>;
/// By the name of a kernel, such as "Linear forward".
using KernelTimes = std::map<std::string, UnitTimes, std::less<>>;

/// What one worker computes on.
struct Device {
  std::string name = "device";
  double flops_per_second = 0;
  double bytes_per_second = 0;  ///< Of its memory.
  double memory_bytes = 0;      ///< 0 is no limit.
  double watts = 0;
  double price_per_hour = 0;
  /// The share of both peaks that kernels reach: Paleo's "platform percent of peak".
  double efficiency = 1;
  double seconds_per_kernel = 0;
  bool winograd = false;  ///< Wherever that saves work. If not, a convolution is a matrix product.
  bool is_cpu = false;    ///< Then weights are padded as `Cpu` pads them.
  /// Measured with one worker running, and with all. They take the place of the peaks.
  KernelTimes alone = {};
  KernelTimes together = {};
};

struct Link {
  double bytes_per_second = 0;  ///< In each direction; 0 is no link.
  double latency = 0;           ///< Of a message.
  double efficiency = 1;        ///< The share of the rate that is reached.
  /// What a shaped link between nodes saves up while it is idle, and then lets through at once.
  double burst_bytes = 0;
};

/// Nodes with equally many workers. A node is a process, and its workers are threads.
struct Machine {
  Device device;
  Link between_nodes = {};
  int workers_per_node = 1;
  Link inside_node = {};
};

}  // namespace dlpar::perf

namespace dlpar::detail {

inline void require_amount(const char* name, double value) {
  if (!dlpar::detail::is_finite(value) || value < 0) throw Error(text(name, " cannot be ", value));
}

inline void require_share(const char* name, double value) {
  if (value > 0 && value <= 1) return;
  throw Error(text(name, " must be above 0 and at most 1, not ", value));
}

inline void validate(const perf::Machine& machine) {
  const perf::Device& device = machine.device;
  require_amount("a device's flops_per_second", device.flops_per_second);
  require_amount("a device's bytes_per_second", device.bytes_per_second);
  if (device.flops_per_second < 1 || device.bytes_per_second < 1)
    throw Error("a device needs its flops_per_second and bytes_per_second");
  require_amount("a device's memory_bytes", device.memory_bytes);
  require_amount("a device's watts", device.watts);
  require_amount("a device's price_per_hour", device.price_per_hour);
  require_amount("a device's seconds_per_kernel", device.seconds_per_kernel);
  require_share("a device's efficiency", device.efficiency);
  for (const perf::KernelTimes* kernels : {&device.alone, &device.together}) {
    for (const auto& [name, times] : *kernels) {
      for (const double time : times) require_amount("a kernel's time", time);
    }
  }
  for (const perf::Link& link : {machine.between_nodes, machine.inside_node}) {
    require_amount("a link's bytes_per_second", link.bytes_per_second);
    require_amount("a link's latency", link.latency);
    require_amount("a link's burst_bytes", link.burst_bytes);
    require_share("a link's efficiency", link.efficiency);
  }
  if (machine.workers_per_node < 1) throw Error("workers_per_node must be positive");
}

}  // namespace dlpar::detail
