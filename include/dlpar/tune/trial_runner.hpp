// Where the workers of one trial group make, train, pause and forget trials. Each trial has a job
// of its own, so its failure ends nothing else.
#pragma once

#include <array>
#include <chrono>
#include <cmath>
#include <filesystem>
#include <map>
#include <memory>
#include <string>

#include <dlpar/comm/agreement.hpp>
#include <dlpar/comm/collectives/butterfly.hpp>
#include <dlpar/comm/inner_job.hpp>
#include <dlpar/core/finite.hpp>
#include <dlpar/tune/journal.hpp>
#include <dlpar/tune/trial.hpp>

namespace dlpar::detail {

/// All its calls are collective.
class TrialRunner {
 public:
  /// Trials wait in the folder of `disk` if that is set, and else here.
  TrialRunner(Group& trial_group, Group& neighbours, const tune::Schedule& schedule, MakeTrial make,
              tune::Journal disk)
      : trial_group_(trial_group),
        neighbours_(neighbours),
        schedule_(schedule),
        max_resource_(schedule.max_resource()),
        make_(make),
        disk_(std::move(disk)) {}

  /// Of the first trial that can be made from a fixed series of settings, without training it.
  Description describe_a_trial(std::size_t dimensions) {
    constexpr Index most_tries = 8;
    Description description;
    tune::Point point(dimensions, 0.5);
    for (Index tries = 0; tries < most_tries; ++tries) {
      InnerJob job(trial_group_, neighbours_);
      if (!job.attempt([&] { description = make_(point, job.group())->describe(); }))
        return description;
      for (Index i = 0; i < std::ssize(point); ++i) point[i] = Random(tries).uniform(i);
    }
    return {};
  }

  /// Before `run`. Of all its later calls, only this one communicates in `trial_group`.
  void prepare(Index trial) { slots_.try_emplace(trial, trial_group_, neighbours_); }

  /// Fills in the result. A failure to save or load is not the trial's, and is thrown.
  void run(tune::Evaluation& task) {
    const Clock::time_point start = Clock::now();
    Slot& slot = slots_.at(task.trial);
    double loss = 0;
    std::exception_ptr failure = slot.trial ? nullptr : bring_back(slot, task);
    if (!failure) {
      failure = slot.job.attempt([&] {
        loss = slot.trial->train_to(task.resource);
        if (slot.job.group().rank() == 0 && !is_finite(loss))
          throw DivergenceError(text("the loss is ", is_nan(loss) ? "NaN" : "infinite"));
      });
    }
    if (failure) {
      task.failure = message_of(failure);
    } else {
      task.loss = loss;
      if (disk_) insist(slot, [&] { save(*slot.trial, task); });
    }
    if (failure || disk_) forget(task.trial);
    task.seconds = std::chrono::duration<double>(Clock::now() - start).count();
  }

  void forget(Index trial) { slots_.erase(trial); }

 private:
  struct Slot {
    Slot(Group& trial_group, Group& neighbours) : job(trial_group, neighbours) {}

    InnerJob job;
    std::unique_ptr<AnyTrial> trial;
  };

  static void insist(Slot& slot, FunctionRef<void()> work) {
    if (const std::exception_ptr failure = slot.job.attempt(work)) std::rethrow_exception(failure);
  }

  void save(AnyTrial& trial, const tune::Evaluation& task) const {
    try {
      trial.save(disk_.state_of(task.trial, task.resource));
    } catch (const DivergenceError&) {
      return;  // Its loss is finite, so it may go on; without a state, it is then trained again.
    }
  }

  void require_same_resource(const AnyTrial& trial) const {
    if (trial.max_resource().value_or(max_resource_) == max_resource_) return;
    throw Error(text("search: the method's max_resource is ", max_resource_, ", but a trial's is ",
                     trial.max_resource().value_or(0)));
  }

  /// If that cannot be told, loading it will say why.
  static bool may_exist(const std::filesystem::path& state) {
    std::error_code error;
    return std::filesystem::exists(state, error) || error;
  }

  /// To where it was before `task`.
  std::exception_ptr bring_back(Slot& slot, const tune::Evaluation& task) {
    const auto climbed = std::span(schedule_.brackets[task.bracket]).first(task.rung);
    const std::filesystem::path state =
        climbed.empty() ? "" : disk_.state_of(task.trial, climbed.back().resource);
    std::array is_saved{0};
    std::exception_ptr failure = slot.job.attempt([&] {
      Group& group = slot.job.group();
      if (group.rank() == 0 && may_exist(state)) is_saved[0] = 1;
      Butterfly::broadcast(group, is_saved, 0);
      slot.trial = make_(task.point, group);
      slot.trial->skip_descriptions();
      if (is_saved[0] == 0) retrain(*slot.trial, climbed);
    });
    if (failure) return failure;
    require_same_resource(*slot.trial);
    if (is_saved[0] != 0) insist(slot, [&] { slot.trial->load(state); });
    return nullptr;
  }

  Group& trial_group_;
  Group& neighbours_;
  const tune::Schedule& schedule_;
  Index max_resource_;
  MakeTrial make_;
  tune::Journal disk_;
  std::map<Index, Slot> slots_;
};

}  // namespace dlpar::detail
