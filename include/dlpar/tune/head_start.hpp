// What a search takes over from an earlier one.
#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include <dlpar/tune/sampler.hpp>

namespace dlpar::detail {

/// Where `to` has the value that `from` has at `coordinate`, if anywhere.
inline std::optional<double> carried_over(const tune::Dimension& from, double coordinate,
                                          const tune::Dimension& to) {
  using Kind = tune::Dimension::Kind;
  if (from == to) return coordinate;
  if (to.kind == Kind::choice) {
    const auto option = std::find(to.options.begin(), to.options.end(), from.text_at(coordinate));
    if (option == to.options.end()) return std::nullopt;
    return to.coordinate_of(static_cast<double>(option - to.options.begin()));
  }
  std::optional<double> value = parse_number<double>(from.text_at(coordinate));
  if (!value || !is_finite(*value)) return std::nullopt;
  if (to.kind == Kind::integer) value = std::round(*value);
  if (*value < to.low || *value > to.high) return std::nullopt;
  return to.coordinate_of(*value);
}

/// The earlier results whose settings are in `space`. A setting that is new gets a random value.
inline tune::History carried_over(const tune::History& earlier,
                                  const std::vector<tune::Dimension>& space, Random random) {
  tune::History carried{space, earlier.schedule};
  if (earlier.evaluations.empty()) return carried;
  std::vector<std::pair<std::size_t, std::size_t>> shared;  // the earlier dimension, and ours
  for (std::size_t from = 0; from < earlier.dimensions.size(); ++from) {
    for (std::size_t to = 0; to < space.size(); ++to) {
      if (earlier.dimensions[from].name == space[to].name) shared.emplace_back(from, to);
    }
  }
  if (shared.empty()) throw Error("search: no setting has the name of one of the earlier search");

  for (const tune::Evaluation& result : earlier.evaluations) {
    if (!is_point(result.point, earlier.dimensions.size()))
      throw Error(text("search: the earlier trial ", result.trial, " is not in its own space"));
    tune::Evaluation ours = result;
    ours.point = tune::RandomSampler::propose(space, random.fork(result.trial));
    for (const auto& [from, to] : shared)
      ours.point[to] =
          carried_over(earlier.dimensions[from], result.point[from], space[to]).value_or(-1);
    if (is_point(ours.point, space.size())) carried.evaluations.push_back(std::move(ours));
  }
  if (carried.evaluations.empty())
    throw Error("search: none of the earlier search's settings is in this space");
  // The order in which they ended was a matter of timing.
  std::sort(carried.evaluations.begin(), carried.evaluations.end(),
            [](const auto& a, const auto& b) {
              return std::pair(a.trial, a.rung) < std::pair(b.trial, b.rung);
            });
  return carried;
}

}  // namespace dlpar::detail
