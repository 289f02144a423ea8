// Runs the instructions of the background lane, on the communication thread. On a device that has a
// stream of its own, whose work then comes after all that was queued before `start`, and before all
// that is queued after `wait`.
#pragma once

#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include <dlpar/comm/communication_thread.hpp>
#include <dlpar/plan/program.hpp>

namespace dlpar::detail {

class BackgroundLane {
 public:
  /// `execute` takes an instruction's number.
  BackgroundLane(Group& world, DeviceStream* main, DeviceStream* own,
                 std::function<void(Index)> execute)
      : main_(main), own_(own), execute_(std::move(execute)), thread_(world, "overlap") {}

  /// Only while nothing is under way.
  void prepare(const Program& program) {
    const std::size_t count = program.instructions.size();
    if (operations_.size() < count) operations_.resize(count);
    thread_.reserve(count);
    for (std::size_t i = 0; i < count && main_ != nullptr; ++i) {
      if (program.instructions[i].lane == Lane::main || operations_[i].started) continue;
      operations_[i] = {main_->make_event(), own_->make_event()};
    }
  }

  void start(Index instruction) {
    AsynchronousOperation& operation = operations_[instruction];
    if (operation.started) operation.started->record();
    operation.ticket = thread_.post([this, instruction] { run(instruction); });
  }

  /// Also for all that was started before it.
  void wait(Index instruction) {
    const AsynchronousOperation& operation = operations_[instruction];
    thread_.wait(operation.ticket);
    if (operation.finished) main_->wait(*operation.finished);
  }

 private:
  struct AsynchronousOperation {
    std::unique_ptr<DeviceStream::Event> started;
    std::unique_ptr<DeviceStream::Event> finished;
    Index ticket = 0;
  };

  void run(Index instruction) {
    const AsynchronousOperation& operation = operations_[instruction];
    if (operation.started) own_->wait(*operation.started);
    execute_(instruction);
    if (operation.finished) operation.finished->record();
  }

  DeviceStream* main_;
  DeviceStream* own_;
  std::function<void(Index)> execute_;
  std::vector<AsynchronousOperation> operations_;  // for each instruction
  CommunicationThread thread_;                     // last, so that it ends first
};

}  // namespace dlpar::detail
