#pragma once

#include <functional>
#include <memory>
#include <utility>

#include <dlpar/train/peers.hpp>

namespace dlpar::detail {

/// A task for a worker's second thread. On a device that thread has a stream of its own, whose work
/// then comes after all that was queued before `start`, and before all that is queued after `wait`.
class Errand {
 public:
  explicit Errand(Peers& peers) : peers_(peers) {
    if (peers.streams.main == nullptr || !peers.courier) return;
    started_ = peers.streams.main->make_event();
    finished_ = peers.streams.background->make_event();
  }

  /// The last task must have been waited for.
  void start(std::function<void()> task) {
    task_ = std::move(task);
    if (started_) started_->record();
    ticket_ = peers_.courier->post([this] {
      if (started_) peers_.streams.background->wait(*started_);
      task_();
      if (finished_) finished_->record();
    });
  }

  /// Also for all that was started before it.
  void wait() {
    if (ticket_ == 0) return;
    peers_.courier->wait(std::exchange(ticket_, 0));
    if (finished_) peers_.streams.main->wait(*finished_);
  }

 private:
  Peers& peers_;
  std::unique_ptr<DeviceStream::Event> started_;
  std::unique_ptr<DeviceStream::Event> finished_;
  std::function<void()> task_;
  Index ticket_ = 0;
};

}  // namespace dlpar::detail
