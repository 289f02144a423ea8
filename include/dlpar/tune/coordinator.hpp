// Hands out a search's tasks as trial groups come free, and takes their results.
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

  /// It borrows `ledger`. If `groups_hold_trials`, a trial goes on only where it began.
  Coordinator(SearchLine line, Ledger& ledger, bool groups_hold_trials, Watch watch)
      : line_(std::move(line)),
        ledger_(ledger),
        groups_(line_.coordinator(), {.heard = Clock::now()}),
        groups_hold_trials_(groups_hold_trials),
        watch_(std::move(watch)) {}

  void run() {
    for (int silent = 0; !groups_[silent].is_idle; silent = longest_silent()) {
      if (Clock::now() - groups_[silent].heard > line_.deadline()) {
        hear(silent);  // Others must not cover up for a trial group that is lost.
      } else {
        hear(line_.next_sender(silent));
      }
      for (int group = 0; group < std::ssize(groups_); ++group) {
        if (groups_[group].is_idle) give_orders(group);
      }
    }
    ledger_.finish();
    show();
    for (int group = 0; group < std::ssize(groups_); ++group) send(group, Order::Kind::stop);
  }

 private:
  struct GroupState {
    bool is_idle = false;
    Clock::time_point heard;  // or, if it is idle, told
    std::vector<Index> ended = {};
  };

  /// A busy one, if there is any.
  int longest_silent() const {
    const auto sooner = [](const GroupState& a, const GroupState& b) {
      return std::pair(a.is_idle, a.heard) < std::pair(b.is_idle, b.heard);
    };
    return static_cast<int>(std::min_element(groups_.begin(), groups_.end(), sooner) -
                            groups_.begin());
  }

  void hear(int group) {
    const auto report = unpacked<Report>(line_.receive(group));
    groups_[group].heard = Clock::now();
    groups_[group].is_idle = report.kind != Report::Kind::working;
    if (report.kind != Report::Kind::result) return;
    if (groups_hold_trials_) holders_[report.result.trial] = group;
    for (const Index trial : ledger_.record(report.result)) {
      if (const auto held = holders_.extract(trial)) groups_[held.mapped()].ended.push_back(trial);
    }
    show();
  }

  void give_orders(int group) {
    const auto task = ledger_.scheduler().next([&](Index trial) {
      const auto held = holders_.find(trial);
      return held == holders_.end() || held->second == group;
    });
    if (task) {
      groups_[group].is_idle = false;
      send(group, Order::Kind::train, *task);
    } else if (Clock::now() - groups_[group].heard > line_.deadline() / 8) {
      send(group, Order::Kind::wait);
    }
  }

  void send(int group, Order::Kind kind, const tune::Evaluation& task = {}) {
    line_.send(group, packed(Order{kind, task, std::exchange(groups_[group].ended, {})}));
    groups_[group].heard = Clock::now();
  }

  void show() {
    if (watch_) watch_(ledger_.scheduler().history());
  }

  SearchLine line_;
  Ledger& ledger_;
  std::vector<GroupState> groups_;
  bool groups_hold_trials_;
  std::map<Index, int> holders_;
  Watch watch_;
};

}  // namespace dlpar::detail
