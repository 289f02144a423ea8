// A queue of work on a device, as much of it as moving data between workers needs. A back end that
// computes on the host has none.
#pragma once

#include <cstddef>
#include <memory>

#include <dlpar/backend/functors.hpp>

namespace dlpar::detail {

class DeviceStream {
 public:
  /// A point in the work of the stream that made it. It may be recorded again at any time.
  class Event {
   public:
    virtual ~Event() = default;
    /// After all that its stream has been given so far.
    virtual void record() = 0;
    /// The host waits for the point that was last recorded, if any.
    virtual void synchronize() = 0;
  };

  virtual ~DeviceStream() = default;

  /// Within this process.
  virtual int device() const = 0;
  /// Before a copy from that device, which would else go through the host.
  virtual void connect(int peer) = 0;
  virtual std::unique_ptr<Event> make_event() = 0;
  /// What this stream is given from now on waits for the point that `event` last recorded.
  /// Any thread may call it.
  virtual void wait(Event& event) = 0;
  /// The host waits for all that the stream has been given.
  virtual void synchronize() = 0;

  virtual std::shared_ptr<std::byte> allocate(Index bytes) = 0;
  /// Host memory that the device can copy by itself.
  virtual std::shared_ptr<std::byte> allocate_pinned(Index bytes) = 0;

  /// Queued, between any memories. The two must not overlap.
  virtual void copy(std::byte* to, const std::byte* from, Index bytes) = 0;
  /// Queued, on `count` floating-point numbers of this device, of `size` bytes each.
  virtual void combine(Combine how, std::byte* result, const std::byte* left,
                       const std::byte* right, Index count, Index size) = 0;
};

}  // namespace dlpar::detail
