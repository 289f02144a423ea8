// What a worker's two lanes did, and when.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <string_view>
#include <vector>

#include <dlpar/backend/device_stream.hpp>
#include <dlpar/core/function_ref.hpp>
#include <dlpar/core/stopwatch.hpp>
#include <dlpar/plan/program.hpp>

namespace dlpar::detail {

enum class Activity : std::uint8_t { input, compute, communication };

inline Activity activity_of(Operation operation) {
  using enum Operation;
  for (const Operation one : {count_targets, load_inputs, load_targets, list_places}) {
    if (operation == one) return Activity::input;
  }
  for (const Operation one :
       {meet, gather_targets, send_receive, all_gather, reduce_scatter, all_to_all, gather_weights,
        push, push_sums, pull, sum_copies, end_step, wait}) {
    if (operation == one) return Activity::communication;
  }
  return Activity::compute;
}

class Trace {
 public:
  /// Its words last as long as the trainer.
  struct Label {
    Activity activity;
    std::string_view name;
    std::string_view direction = {};
    Index instruction = -1;  ///< Unless it is a part of one.
  };

  struct Span : Label {
    Clock::time_point begin;
    Clock::time_point end;
  };

  Trace(DeviceStream* main, DeviceStream* background) : streams_{main, background} {}

  bool is_recording() const { return recording_; }
  /// Only between steps, when the background lane records nothing.
  void set_recording(bool recording) { recording_ = recording; }

  /// Runs `work`. A device only queues it, so a recorded span also waits for the device.
  void record(Lane lane, const Label& label, FunctionRef<void()> work) {
    if (!recording_) return work();
    const Clock::time_point begin = Clock::now();
    work();
    if (DeviceStream* const stream = streams_.at(static_cast<int>(lane))) stream->synchronize();
    spans_.at(static_cast<int>(lane)).push_back({label, begin, Clock::now()});
  }

  const std::vector<Span>& spans(Lane lane) const { return spans_.at(static_cast<int>(lane)); }

 private:
  std::array<DeviceStream*, 2> streams_;
  std::array<std::vector<Span>, 2> spans_;
  bool recording_ = false;
};

}  // namespace dlpar::detail
