// What a worker's two threads did, and when.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include <dlpar/backend/device_stream.hpp>
#include <dlpar/comm/transport/mailbox.hpp>
#include <dlpar/core/doorbell.hpp>
#include <dlpar/core/function_ref.hpp>

namespace dlpar::detail {

enum class Activity : std::uint8_t { input, compute, communication };

class Trace {
 public:
  /// Its words last as long as the trainer.
  struct Span {
    Activity activity;
    std::string_view name;
    std::string_view direction;
    Clock::time_point begin;
    Clock::time_point end;
  };

  Trace(DeviceStream* main, DeviceStream* background) : streams_{main, background} {}

  /// Only between steps, when the second thread records nothing.
  void set_recording(bool recording) { recording_ = recording; }

  /// Runs `work`. A device only queues it, so a recorded span also waits for the device.
  void record(Lane lane, Activity activity, std::string_view name, std::string_view direction,
              FunctionRef<void()> work) {
    if (!recording_) return work();
    const Clock::time_point begin = Clock::now();
    work();
    if (DeviceStream* const stream = streams_.at(static_cast<int>(lane))) stream->synchronize();
    spans_.at(static_cast<int>(lane)).push_back({activity, name, direction, begin, Clock::now()});
  }

  const std::vector<Span>& spans(Lane lane) const { return spans_.at(static_cast<int>(lane)); }

 private:
  std::array<DeviceStream*, 2> streams_;
  std::array<std::vector<Span>, 2> spans_;
  bool recording_ = false;
};

}  // namespace dlpar::detail
