// Seeded networks, plans and settings for property tests.
#pragma once

#include <numeric>

#include "train/run.hpp"

namespace dlpar::test {

template <Backend B>
detail::LayerList<B> draw_network(Draw& draw, bool all_divisible) {
  detail::LayerList<B> layers(Shape{draw.between(1, 4), draw.between(8, 12), draw.between(8, 12)});
  for (Index i = draw.between(0, 2); i > 0; --i) {
    const Index kernel = 2 * draw.between(0, 2) + 1;
    const Index groups =
        draw.one_in(2) ? 1 : std::gcd(layers.output_shape()[0], draw.between(2, 6));
    layers.add(Conv2d{.channels = groups * draw.between(1, groups > 1 ? 3 : 20),
                      .kernel = kernel,
                      .padding = kernel / 2,
                      .groups = groups,
                      .bias = draw.one_in(2)});
    if (draw.one_in(2)) layers.add(ReLU{});
    if (draw.one_in(4)) layers.add(LocalResponseNorm{draw.between(1, 5), 0.5});
    if (draw.one_in(2)) layers.add(MaxPool2d{2, draw.between(1, 2)});
    if (draw.one_in(4)) layers.add(AvgPool2d{3, 1, 1});
    if (draw.one_in(3)) layers.add(Dropout{0.3});
  }
  layers.add(Flatten{});
  for (Index i = draw.between(0, 3); i > 0; --i) {
    if (draw.one_in(3)) layers.add(Dropout{0.3});
    layers.add(Linear{draw.between(1, 40), draw.one_in(2)});
    if (draw.one_in(2)) layers.add(ReLU{});
    if (draw.one_in(4) && !all_divisible) layers.add(Scale{});
  }
  layers.add(Linear{draw.between(2, 12)});
  if (draw.one_in(8) && !all_divisible) layers.add(Scale{});
  return layers;
}

/// Any placement that each layer allows, as a user's own plan might choose.
struct AnyPlacement {
  Automatic policy;
  Hybrid<> settings;
  Index seed;

  Arrangement arrange(std::span<const LayerInfo> layers) const {
    Arrangement arrangement = settings.arrange(layers);
    for (Index i = 0; i < std::ssize(layers); ++i) {
      const auto drawn = static_cast<Placement>(Random(seed).below(3, i));
      if (detail::obstacle_to(drawn, layers[i]) == nullptr) arrangement.placements[i] = drawn;
    }
    return arrangement;
  }
};

enum class Kind : std::uint8_t { data, model, hybrid, any };

inline AnyPlan draw_plan(Draw& draw, Kind kind, std::span<const LayerInfo> layers, int workers,
                         int servers) {
  Hybrid<> hybrid{
      .scheme = static_cast<Scheme>(draw.between(0, 2)),
      .group_size = draw.one_in(2) ? 0 : std::gcd(workers, static_cast<int>(draw.between(2, 4))),
      .sharding = static_cast<Sharding>(draw.between(0, servers > 0 ? 1 : 2))};
  const Index cut = draw.between(0, std::ssize(layers) - 1);
  if (draw.one_in(2) && layers[cut].name != Scale::name) hybrid.cut = cut;
  AnyPlan plan = hybrid;
  if (kind == Kind::data) plan = DataParallel<>{.sharding = hybrid.sharding};
  if (kind == Kind::model)
    plan = ModelParallel<>{.group_size = hybrid.group_size, .sharding = hybrid.sharding};
  if (kind == Kind::any) plan = AnyPlacement{{}, hybrid, draw.between(0, 1000)};
  if (servers > 0) return plan.with_policy(ParameterServer({.servers = servers}));
  const std::vector<AnyPlan> plans = with_each_policy(plan);
  return plans[draw.between(0, std::ssize(plans) - 1)];
}

template <Backend B>
struct DrawnRun {
  BasicRun<B> run;
  int ranks;
  AnyPlan plan;
};

/// A seed gives the same on every back end.
template <Backend B>
DrawnRun<B> draw_run(Index seed, int most_ranks) {
  Draw draw(seed);
  const auto kind = static_cast<Kind>(seed % 4);
  BasicRun<B> run{draw_network<B>(draw, kind == Kind::model),
                  draw.between(1, 30),
                  draw.between(1, 24),
                  {},
                  {draw.one_in(2) ? Overlap::on : Overlap::off, draw.between(0, 3) * 4000},
                  {draw.one_in(2) ? 1 : draw.between(2, 3)},
                  static_cast<Optimizer>(draw.between(0, 2)),
                  draw.one_in(3)};
  if (draw.one_in(3)) run.gradients.clip_norm = 0.5;
  const auto ranks = static_cast<int>(detail::round_up(draw.between(1, most_ranks), processes()));
  const auto servers = static_cast<int>(draw.one_in(6) ? draw.between(0, ranks - 1) : 0);
  return {run, ranks, draw_plan(draw, kind, run.layers.info(), ranks - servers, servers)};
}

}  // namespace dlpar::test
