// The workers that train one trial at a time. The first of them speaks to the coordinator.
#pragma once

#include <condition_variable>
#include <exception>
#include <mutex>
#include <optional>
#include <thread>

#include <dlpar/tune/messages.hpp>
#include <dlpar/tune/trial_runner.hpp>

namespace dlpar::detail {

/// Reports from a second thread while a trial trains, which may take longer than the deadline.
/// Meanwhile the worker's own thread must communicate only within the trial's job.
class Heartbeat {
 public:
  explicit Heartbeat(SearchLine& line) : thread_([this, &line] { beat(line); }) {}
  Heartbeat(const Heartbeat&) = delete;
  Heartbeat& operator=(const Heartbeat&) = delete;
  ~Heartbeat() {
    {
      const std::lock_guard lock(mutex_);
      is_over_ = true;
    }
    wake_.notify_one();
    thread_.join();
  }

 private:
  void beat(SearchLine& line) {
    std::unique_lock lock(mutex_);
    try {
      while (!wake_.wait_for(lock, line.deadline() / 8, [&] { return is_over_; }))
        line.send(line.coordinator(), packed(Report{Report::Kind::working}));
    } catch (const CommError&) {
      return;  // The job has failed, and the trial group's next message will say so.
    }
  }

  std::mutex mutex_;
  std::condition_variable wake_;
  bool is_over_ = false;
  std::thread thread_;
};

/// Collective over `trial_group`, until the search ends. `line` is for its first worker alone.
inline void follow_orders(Group& trial_group, std::optional<SearchLine>& line,
                          TrialRunner& runner) {
  const auto report = [&](const Report& news) {
    if (line) line->send(line->coordinator(), packed(news));
  };
  report({Report::Kind::ready});
  while (true) {
    auto order =
        unpacked<Order>(words_of(trial_group, 0, line ? line->receive(line->coordinator()) : ""));
    for (const Index trial : order.ended) runner.forget(trial);
    if (order.kind == Order::Kind::stop) return;
    if (order.kind == Order::Kind::wait) continue;
    runner.prepare(order.task.trial);
    std::optional<Heartbeat> heartbeat;
    if (line) heartbeat.emplace(*line);
    runner.run(order.task);
    heartbeat.reset();
    report({Report::Kind::result, order.task});
  }
}

}  // namespace dlpar::detail
