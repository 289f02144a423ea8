// One worker's part in one call of `search`, without the user's types.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <dlpar/comm/communication_thread.hpp>
#include <dlpar/comm/patience.hpp>
#include <dlpar/tune/coordinator.hpp>
#include <dlpar/tune/search.hpp>
#include <dlpar/tune/trial_group.hpp>

namespace dlpar::detail {

class SearchRun {
 public:
  SearchRun(Group& world, std::vector<tune::Dimension> dimensions, const Constraint& constraint,
            tune::Schedule schedule, const tune::SearchOptions& options, bool trials_are_savable)
      : world_(world),
        history_{std::move(dimensions), std::move(schedule)},
        constraint_(constraint),
        options_(options),
        disk_(trials_are_savable ? options.journal : tune::Journal{}) {}

  Outcome run(MakeTrial make, bool trials_are_described) {
    check_setup();
    Group trial_group = world_.split(world_.rank() / options_.workers_per_trial);
    Group neighbours = split_by_process(trial_group);
    fail_together<Error>(world_, [&] {
      if (neighbours.size() * trial_group.processes() == trial_group.size()) return;
      throw Error("search: a trial must have as many workers in each of its processes");
    });
    TrialRunner runner(trial_group, neighbours, history_.schedule, make, disk_);
    Description trial;
    if (trials_are_described && (options_.journal || world_.size() > 1))
      world_.abort_on_failure([&] { trial = runner.describe_a_trial(history_.dimensions.size()); });
    require_same(world_, "search", trial);
    open_ledger(trial);
    work(trial_group, runner);
    return outcome();
  }

 private:
  SearchIdentity identity() const {
    SearchIdentity parts{{"brackets", describe(history_.schedule)},
                         {"sampler", options_.sampler.name},
                         {"seed", text(options_.seed)},
                         {"label", options_.label},
                         {"settings", text(history_.dimensions.size())}};
    Index number = 0;
    for (const tune::Dimension& side : history_.dimensions)
      parts.emplace_back(text("setting ", ++number), describe(side));
    return parts;
  }

  void check_setup() const {
    const int each = options_.workers_per_trial;
    require_agreement(world_, "search",
                      {{"the workers of a trial", each},
                       {"whether there is a journal", static_cast<bool>(options_.journal)}});
    fail_together<Error>(world_, [&] { validate(history_.schedule); });
    std::string lines;
    for (const auto& [name, value] : identity()) lines += text(name, ' ', value, '\n');
    require_same_lines(world_, "search", "the search", lines);
    if (each < 1 || world_.size() % each != 0)
      throw Error(
          text("search: ", world_.size(), " workers cannot be divided into trials of ", each));
    if (!CommunicationThread::is_possible(world_))
      throw Error("search: MPI must be initialised with MPI_THREAD_MULTIPLE");
  }

  void open_ledger(const Description& trial) {
    std::optional<Proposer> proposer;
    work_patiently<Error>(world_, [&] {
      if (world_.rank() == 0)
        proposer.emplace(history_.dimensions, history_.schedule.trials(), options_, constraint_);
    });
    work_patiently<FileError>(world_, [&] {
      if (proposer)
        ledger_.emplace(Scheduler(std::move(*proposer), history_.schedule), options_.journal,
                        identity(), trial);
    });
    fail_together<FileError>(world_, [&] {
      if (!disk_ || std::filesystem::exists(disk_.file)) return;
      throw FileError(text(disk_.file.native(), ": rank ", world_.rank(),
                           " does not see it; put it where all machines do"));
    });
  }

  void work(Group& trial_group, TrialRunner& runner) {
    Membership& all = world_.membership();
    std::vector<Address> leaders;
    for (int rank = 0; rank < world_.size(); rank += trial_group.size())
      leaders.push_back(all.members[rank]);
    leaders.push_back(all.members[0].on(Lane::background));
    const std::uint64_t id = all.next_id();

    std::optional<SearchLine> line;
    if (trial_group.rank() == 0) line.emplace(Membership(all.endpoint, leaders, id));
    std::optional<CommunicationThread> background;
    try {
      if (world_.rank() == 0) {
        background.emplace(world_, "a search").post([&] {
          const Membership own({all.endpoint.job(), leaders.back()}, leaders, id);
          Coordinator(SearchLine(own), *ledger_, !disk_, options_.watch).run();
        });
      }
      follow_orders(trial_group, line, runner);
      if (background) background->wait(1);
    } catch (...) {
      all.endpoint.abort(std::current_exception());  // Even one worker has a coordinator to stop.
      throw;
    }
  }

  Outcome outcome() {
    std::string bytes;
    if (ledger_) {
      history_ = ledger_->scheduler().history();
      bytes = packed(history_.evaluations) + packed(history_.resource_spent) +
              packed(history_.budget) + packed(history_.budget_use);
      ledger_.reset();  // Unlocks the journal before any worker returns.
    }
    bytes = words_of(world_, 0, std::move(bytes));
    std::string_view rest = bytes;
    unpack(history_.evaluations, rest);
    unpack(history_.resource_spent, rest);
    unpack(history_.budget, rest);
    unpack(history_.budget_use, rest);
    history_.is_finished = true;

    const tune::Evaluation best = history_.leaders(1).at(0);
    if (best.has_failed()) {
      throw Error(text("search: every trial has failed; the first said: ", best.failure,
                       options_.journal ? "; to try them again, start a new journal" : ""));
    }
    std::filesystem::path state = disk_.state_of(best.trial, best.resource);
    const bool is_there = world_.rank() == 0 && std::filesystem::exists(state);
    if (words_of(world_, 0, is_there ? "there" : "").empty()) state.clear();
    return {std::move(history_), best, state};
  }

  Group& world_;
  tune::History history_;
  const Constraint& constraint_;
  const tune::SearchOptions& options_;
  tune::Journal disk_;            // if paused trials wait beside it
  std::optional<Ledger> ledger_;  // on rank 0
};

DLPAR_INLINE Outcome run_search(Group& world, const std::vector<tune::Dimension>& dimensions,
                                const Constraint& constraint, tune::Schedule schedule,
                                const TrialType& trials, const tune::SearchOptions& options) {
  return SearchRun(world, dimensions, constraint, std::move(schedule), options, trials.is_savable)
      .run(trials.make, trials.is_described);
}

}  // namespace dlpar::detail
