// GPUs that are played by the host, for tests.
//
// Work is queued on its stream and runs as late, or as much out of step, as CUDA allows. New memory
// is full of NaN and ends at a guard page. Where the processor has protection keys, only work on a
// device can touch that device's memory. A call that CUDA would refuse ends the test.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

namespace stand_in {

enum class Schedule : std::uint8_t {
  lazy,          ///< Only what the host waits for runs.
  others_first,  ///< Whenever the host waits, all other streams first run as far as they can.
  random         ///< That, and some work of any stream runs after every call.
};

/// Mistakes that the tests must notice.
enum class Fault : std::uint8_t {
  none,
  ignores_stream_waits,
  ignores_event_syncs,
  ignores_transposes,
  flips_filters
};

struct Settings {
  Schedule schedule = Schedule::others_first;
  Fault fault = Fault::none;
  int devices = 2;
  std::size_t largest_allocation = std::size_t{8} << 30;
  bool cudnn_has_algorithms = true;
};

struct Counts {
  long allocations = 0;  ///< Of memory, events, streams and handles.
  long drains = 0;       ///< Waits for a whole stream or device.
  long searches = 0;     ///< For a cuDNN algorithm.
  long tf32_products = 0;
  long nccl_calls = 0;
  long alive = 0;  ///< Allocations that have not been freed.
};

/// Change them only while no other thread uses a device.
Settings& settings();
Counts counts();
/// Whether the host faults on device memory.
bool guards_memory();

// For the libraries.

void count(long Counts::* counter, long more = 1);
void require(bool condition, const char* what);
int current_device();
int device_of(cudaStream_t stream);
/// Requires that the bytes lie within one allocation on the stream's device.
void require_memory(cudaStream_t stream, const void* start, std::size_t bytes);

/// A point in a stream's work.
struct Queue;
struct Mark {
  std::shared_ptr<Queue> queue;
  long position = 0;
};

Mark mark(cudaStream_t stream);
void wait_for(cudaStream_t stream, const Mark& point);
/// The stream's device must be selected. `work` may touch only its memory, unless it is a copy.
void launch(cudaStream_t stream, std::function<void()> work, bool is_copy = false);

}  // namespace stand_in
