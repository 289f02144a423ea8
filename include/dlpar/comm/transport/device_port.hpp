// How a thread's messages leave and enter a device's memory. Between threads everything is queued
// on their streams, and ordered by two events. A wire knows only the host, so its messages are
// staged.
#pragma once

#include <memory>
#include <vector>

#include <dlpar/backend/device_stream.hpp>
#include <dlpar/backend/reduction.hpp>
#include <dlpar/core/function_ref.hpp>

namespace dlpar::detail {

class DevicePort {
 public:
  explicit DevicePort(DeviceStream& stream)
      : stream_(stream),
        ready_(stream.make_event()),
        consumed_(stream.make_event()),
        landed_(stream.make_event()) {}

  DeviceStream& stream() const { return stream_; }

  /// Valid until the next call.
  Buffer scratch(const Buffer& like) { return scratch_.like(stream_, like, true); }

  void copy(const Buffer& to, const std::byte* from) {
    if (to.data != from) stream_.copy(to.data, from, to.bytes());
  }

  void reduce(const Reduction& how, const Buffer& result, const std::byte* left,
              const std::byte* right) {
    if (!how.kind() || result.type.kind != NumberType::Kind::real) {
      throw Error("on a device, a collective can only sum floating-point numbers");
    }
    stream_.combine(*how.kind(), result.data, left, right, result.count, result.type.size);
  }

  /// Before another thread is told of a buffer.
  void offer() { ready_->record(); }

  /// Afterwards the lender's stream waits for us, so it may go on to overwrite its buffer.
  void take(DevicePort& lender, const std::byte* from, const Buffer& into, const Reduction* how) {
    stream_.wait(*lender.ready_);
    stream_.connect(lender.stream_.device());
    accept(from, lender.stream_.device() == stream_.device(), into, how);
    consumed_->record();
    lender.stream_.wait(*consumed_);
  }

  /// A copy on the host, valid until `reuse_staging`.
  Buffer stage(const Buffer& values) {
    if (staged_ == outgoing_.size()) outgoing_.emplace_back();
    const Buffer host = outgoing_[staged_++].like(stream_, values, false);
    stream_.copy(host.data, values.data, values.bytes());
    stream_.synchronize();
    return host;
  }

  void reuse_staging() { staged_ = 0; }

  /// Lets `fill` write a message on the host, and then copies or reduces it.
  void land(const Buffer& into, const Reduction* how, FunctionRef<void(const Buffer&)> fill) {
    landed_->synchronize();
    const Buffer host = landing_.like(stream_, into, false);
    fill(host);
    accept(host.data, false, into, how);
    landed_->record();
  }

 private:
  /// Memory that only grows.
  struct Room {
    Buffer like(DeviceStream& stream, const Buffer& model, bool on_device) {
      if (bytes < model.bytes()) {
        memory = on_device ? stream.allocate(model.bytes()) : stream.allocate_pinned(model.bytes());
        bytes = model.bytes();
      }
      return {memory.get(), model.count, model.type, on_device};
    }

    std::shared_ptr<std::byte> memory;
    Index bytes = 0;
  };

  void accept(const std::byte* from, bool on_this_device, const Buffer& into,
              const Reduction* how) {
    if (how == nullptr) return copy(into, from);
    if (on_this_device) return reduce(*how, into, into.data, from);
    const Buffer near = arrival_.like(stream_, into, true);
    copy(near, from);
    reduce(*how, into, into.data, near.data);
  }

  DeviceStream& stream_;
  std::unique_ptr<DeviceStream::Event> ready_;
  std::unique_ptr<DeviceStream::Event> consumed_;
  std::unique_ptr<DeviceStream::Event> landed_;
  Room scratch_;
  Room arrival_;
  Room landing_;
  std::vector<Room> outgoing_;
  std::size_t staged_ = 0;
};

}  // namespace dlpar::detail
