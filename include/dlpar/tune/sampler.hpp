// Where new trials come from.
#pragma once

#include <concepts>
#include <functional>
#include <span>
#include <string>

#include <dlpar/core/random.hpp>
#include <dlpar/tune/history.hpp>

namespace dlpar::tune {

/// `name()` tells it and its settings from others, for the journal. `random` is the trial's own.
template <class S>
concept BlindSampler = requires(const S& sampler, std::span<const Dimension> space, Random random) {
  { sampler.name() } -> std::convertible_to<std::string>;
  { sampler.propose(space, random) } -> std::convertible_to<Point>;
};

/// It is shown the earlier brackets, and the first rung of its own but for the last `parallel - 1`
/// trials. The search waits for those, so its result does not depend on timing, and at most
/// `parallel` trials start at once. An asynchronous search waits for none, and shows all it has.
template <class S>
concept LearningSampler = requires(const S& sampler, std::span<const Dimension> space,
                                   std::span<const Evaluation* const> known, Random random) {
  { sampler.name() } -> std::convertible_to<std::string>;
  { sampler.parallel } -> std::convertible_to<Index>;
  { sampler.propose(space, known, random) } -> std::convertible_to<Point>;
};

}  // namespace dlpar::tune

namespace dlpar::detail {

/// In [0, 1), with all of a double's digits.
constexpr double fine_uniform(Random random, Index index) {
  return static_cast<double>(random.bits(index) >> 11) * 0x1p-53;
}

}  // namespace dlpar::detail

namespace dlpar::tune {

struct RandomSampler {
  static std::string name() { return "random"; }

  static Point propose(std::span<const Dimension> space, Random random) {
    Point point(space.size());
    for (Index i = 0; i < std::ssize(point); ++i) point[i] = detail::fine_uniform(random, i);
    return point;
  }
};

/// A copy of a sampler, without its type.
struct AnySampler {
  using Known = std::span<const Evaluation* const>;

  template <BlindSampler S>
  AnySampler(const S& sampler)
      : name(sampler.name()),
        propose([sampler](std::span<const Dimension> space, Known /*known*/, Random random) {
          return sampler.propose(space, random);
        }) {}

  template <LearningSampler S>
  AnySampler(const S& sampler)
      : name(sampler.name()),
        parallel(sampler.parallel),
        propose([sampler](std::span<const Dimension> space, Known known, Random random) {
          return sampler.propose(space, known, random);
        }) {
    detail::require_count("a sampler's parallel", *parallel, 1, Schedule::trial_limit);
  }

  // For the library.
  std::string name;
  std::optional<Index> parallel;  ///< If it learns.
  std::function<Point(std::span<const Dimension>, Known, Random)> propose;
};

}  // namespace dlpar::tune
