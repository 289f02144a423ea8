#pragma once

#include <concepts>
#include <filesystem>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include <dlpar/comm/group.hpp>
#include <dlpar/tune/options.hpp>
#include <dlpar/tune/space.hpp>
#include <dlpar/tune/trial.hpp>

namespace dlpar::tune {

template <class Settings>
struct SearchResult {
  Settings settings;  ///< The winner's.
  Evaluation best;    ///< The least loss at any rung.
  History history;
  std::filesystem::path saved_state = {};  ///< The winner's at that rung, if trials waited on disk.

  /// Brings a new trial with the winner's `settings` to where that was at its best: from
  /// `saved_state`, or else by training it again. It is collective if the trial's calls are.
  template <Trial T>
  void restore(T& trial) const {
    detail::TrialOf<T&> any([&]() -> T& { return trial; });
    if (SavableTrial<T> && !saved_state.empty()) return any.load(saved_state);
    detail::retrain(any, std::span(history.schedule.brackets[best.bracket]).first(best.rung + 1));
  }
};

}  // namespace dlpar::tune

namespace dlpar::detail {

struct Outcome {
  tune::History history;
  tune::Evaluation best;
  std::filesystem::path saved_state;
};

/// What a search must know of the user's trials.
struct TrialType {
  MakeTrial make;
  bool is_savable = false;
  bool is_described = false;
};

/// `search`, without the user's types.
Outcome run_search(Group& world, const std::vector<tune::Dimension>& dimensions,
                   const Constraint& constraint, tune::Schedule schedule, const TrialType& trials,
                   const tune::SearchOptions& options);

template <class Make, class Settings>
concept MakesTrialOnGroup = tune::Trial<std::invoke_result_t<const Make&, const Settings&, Group&>>;
template <class Make, class Settings>
concept MakesTrialAlone = tune::Trial<std::invoke_result_t<const Make&, const Settings&>>;

}  // namespace dlpar::detail

namespace dlpar::tune {

/// Returns a `Trial` for `(const Settings&, Group&)`, or for the settings alone if it needs no
/// group. The group lives as long as the trial.
template <class Make, class Settings>
concept TrialMaker =
    detail::MakesTrialOnGroup<Make, Settings> || detail::MakesTrialAlone<Make, Settings>;

/// Collective: runs trials on all of `world`, and gives every worker the same result. A trial that
/// throws, or whose loss is not finite, ranks last at that rung; if none has a loss, this throws.
template <class Settings, Method M, TrialMaker<Settings> Make>
SearchResult<Settings> search(Group& world, const Space<Settings>& space, const M& method,
                              const Make& make_trial, const SearchOptions& options = {}) {
  const auto make = [&](const Settings& settings, [[maybe_unused]] Group& group) {
    if constexpr (detail::MakesTrialOnGroup<Make, Settings>) {
      return make_trial(settings, group);
    } else {
      return make_trial(settings);
    }
  };
  using T = std::invoke_result_t<decltype(make), const Settings&, Group&>;
  if (!detail::MakesTrialOnGroup<Make, Settings> && options.workers_per_trial != 1)
    throw Error("search: a trial on several workers must be made with their Group");

  // Held beside the trial, which may then borrow it.
  struct WithSettings {
    Settings settings;
  };
  struct Made final : WithSettings, detail::TrialOf<T> {
    Made(Settings chosen, Group& group, decltype(make)& maker)
        : WithSettings{std::move(chosen)},
          detail::TrialOf<T>([&] { return maker(this->settings, group); }) {}
  };
  const auto make_any = [&](const Point& point, Group& group) -> std::unique_ptr<detail::AnyTrial> {
    return std::make_unique<Made>(space.at(point), group, make);
  };
  detail::Outcome outcome = detail::run_search(
      world, space.dimensions(), space.constraint(), method.schedule(),
      {.make = make_any, .is_savable = SavableTrial<T>, .is_described = detail::DescribedTrial<T>},
      options);
  return {space.at(outcome.best.point), outcome.best, std::move(outcome.history),
          outcome.saved_state};
}

}  // namespace dlpar::tune

#ifndef DLPAR_COMPILED
#include <dlpar/tune/search_impl.hpp>
#endif
