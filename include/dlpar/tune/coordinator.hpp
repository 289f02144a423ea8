// Hands out a search's tasks as crews come free, and takes their results.
#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <map>
#include <vector>

#include <dlpar/tune/ledger.hpp>
#include <dlpar/tune/messages.hpp>

namespace dlpar::detail {

class Coordinator {
 public:
  using Watch = std::function<void(const tune::History&)>;

  /// It borrows `ledger`. If `crews_hold_trials`, a trial goes on only where it began.
  Coordinator(SearchLine line, Ledger& ledger, bool crews_hold_trials, Watch watch)
      : line_(std::move(line)),
        ledger_(ledger),
        crews_(line_.coordinator(), {.heard = Clock::now()}),
        crews_hold_trials_(crews_hold_trials),
        watch_(std::move(watch)) {}

  void run() {
    for (int silent = 0; !crews_[silent].is_idle; silent = longest_silent()) {
      if (Clock::now() - crews_[silent].heard > line_.deadline()) {
        hear(silent);  // Others must not cover up for a crew that is lost.
      } else {
        hear(line_.next_sender(silent));
      }
      for (int crew = 0; crew < std::ssize(crews_); ++crew) {
        if (crews_[crew].is_idle) give_orders(crew);
      }
    }
    ledger_.finish();
    show();
    for (int crew = 0; crew < std::ssize(crews_); ++crew) send(crew, Order::Kind::stop);
  }

 private:
  struct CrewState {
    bool is_idle = false;
    Clock::time_point heard;  // or, if it is idle, told
    std::vector<Index> ended = {};
  };

  /// A busy one, if there is any.
  int longest_silent() const {
    const auto sooner = [](const CrewState& a, const CrewState& b) {
      return std::pair(a.is_idle, a.heard) < std::pair(b.is_idle, b.heard);
    };
    return static_cast<int>(std::min_element(crews_.begin(), crews_.end(), sooner) -
                            crews_.begin());
  }

  void hear(int crew) {
    const auto report = unpacked<Report>(line_.receive(crew));
    crews_[crew].heard = Clock::now();
    crews_[crew].is_idle = report.kind != Report::Kind::working;
    if (report.kind != Report::Kind::result) return;
    if (crews_hold_trials_) holders_[report.result.trial] = crew;
    for (const Index trial : ledger_.record(report.result)) {
      if (const auto held = holders_.extract(trial)) crews_[held.mapped()].ended.push_back(trial);
    }
    show();
  }

  void give_orders(int crew) {
    const auto task = ledger_.scheduler().next([&](Index trial) {
      const auto held = holders_.find(trial);
      return held == holders_.end() || held->second == crew;
    });
    if (task) {
      crews_[crew].is_idle = false;
      send(crew, Order::Kind::train, *task);
    } else if (Clock::now() - crews_[crew].heard > line_.deadline() / 8) {
      send(crew, Order::Kind::wait);
    }
  }

  void send(int crew, Order::Kind kind, const tune::Evaluation& task = {}) {
    line_.send(crew, packed(Order{kind, task, std::exchange(crews_[crew].ended, {})}));
    crews_[crew].heard = Clock::now();
  }

  void show() {
    if (watch_) watch_(ledger_.scheduler().history());
  }

  SearchLine line_;
  Ledger& ledger_;
  std::vector<CrewState> crews_;
  bool crews_hold_trials_;
  std::map<Index, int> holders_;
  Watch watch_;
};

}  // namespace dlpar::detail
