#pragma once

#include <algorithm>
#include <functional>
#include <map>

#include <dlpar/core/compiled.hpp>
#include <dlpar/tune/bohb.hpp>
#include <dlpar/tune/density.hpp>

namespace dlpar::tune {

DLPAR_INLINE std::string Bohb::name() const {
  if (!(good_share > 0 && good_share < 1 && random_share >= 0 && random_share <= 1))
    throw Error("Bohb: good_share must be between 0 and 1, and random_share from 0 to 1");
  if (candidates < 1 || !(widening > 0))
    throw Error("Bohb: candidates and widening must be positive");
  using detail::exact_text;
  return detail::text("bohb ", exact_text(good_share), ' ', exact_text(random_share), ' ',
                      candidates, ' ', exact_text(widening), ' ', parallel);
}

DLPAR_INLINE Point Bohb::propose(std::span<const Dimension> space,
                                 std::span<const Evaluation* const> known, Random random) const {
  const Index least = std::ssize(space) + 1;  // for each density
  const std::vector<const Evaluation*> ranked = ranked_at_one_resource(known, 2 * least);
  Point best = RandomSampler::propose(space, random);
  if (ranked.empty() || detail::fine_uniform(random.fork(0), 0) < random_share) return best;

  const Index size = std::ssize(ranked);
  const Index good_ones =
      std::clamp(static_cast<Index>(good_share * static_cast<double>(size)), least, size - least);
  const detail::Density good(space, std::span(ranked).first(good_ones));
  const detail::Density rest(space, std::span(ranked).subspan(good_ones));
  double best_ratio = 0;
  for (Index i = 1; i <= candidates; ++i) {
    const Point candidate = good.draw(random.fork(i), widening);
    const double ratio = good.at(candidate) / rest.at(candidate);
    if (ratio <= best_ratio) continue;
    best_ratio = ratio;
    best = candidate;
  }
  return best;
}

DLPAR_INLINE std::vector<const Evaluation*> Bohb::ranked_at_one_resource(
    std::span<const Evaluation* const> known, Index enough) {
  std::map<Index, std::vector<const Evaluation*>, std::greater<>> by_resource;
  for (const Evaluation* result : known) by_resource[result->resource].push_back(result);
  for (auto& [resource, results] : by_resource) {
    if (std::ssize(results) < enough) continue;
    std::sort(results.begin(), results.end(),
              [](const Evaluation* a, const Evaluation* b) { return a->beats(*b); });
    return results;
  }
  return {};
}

}  // namespace dlpar::tune
