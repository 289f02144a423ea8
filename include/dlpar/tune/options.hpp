#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include <dlpar/tune/journal.hpp>

namespace dlpar::tune {

struct SearchOptions {
  std::uint64_t seed = 0;  ///< Of the sampler.
  AnySampler sampler = RandomSampler{};
  /// So many neighbouring workers train each trial together. It must divide their number.
  int workers_per_trial = 1;
  /// From `io::journal`. Without one, paused trials wait in memory.
  Journal journal = {};
  /// What decides the losses of trials of your own, such as their data. A journal with another
  /// label is refused.
  std::string label = {};
  /// Called after each result and at the end, on a second thread of rank 0: a `Leaderboard`, say.
  std::function<void(const History&)> watch = {};
  /// A search to start from: a result's `history`, or `io::read_search`. Its best settings are
  /// tried first, and a sampler that learns goes by its results for the first third of the trials.
  History earlier = {};
};

}  // namespace dlpar::tune
