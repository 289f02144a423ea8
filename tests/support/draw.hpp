// Seeded networks, plans and settings for property tests.
#pragma once

#include <numeric>

#include <dlpar/train/epoch_batches.hpp>

#include "support/run.hpp"

namespace dlpar::test {

/// A fifth of them under a sanitizer, where a run takes many times as long.
inline Index sanitizable(Index seeds) {
#if defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
  return seeds / 5;
#endif
#endif
  return seeds;
}

/// And across processes.
inline Index affordable(Index seeds) { return processes() > 1 ? seeds / 5 : sanitizable(seeds); }

/// Branches and normalisations, on an image or on a flat sample.
template <Backend B>
void draw_blocks(Draw& draw, detail::GraphBuilder<B>& layers) {
  const auto add_around = [&](const auto& keeping, const auto& widening) {
    // A large eps, since the variance of a few samples may be tiny and magnify their rounding.
    BatchNorm norm{draw.between(0, 3), draw.one_in(4), 0.3, 0.1};
    if (norm.group == 1 && layers.output_shape().without_first().elements() == 1) norm.group = 4;
    if (draw.one_in(4)) layers.add(norm);
    if (draw.one_in(4)) layers.add(Residual{Sequential{keeping, norm, ReLU{}}});
    if (draw.one_in(4))
      layers.add(Sequential{Residual{Sequential{Tanh{}, widening}, widening}, ReLU{}});
    if (draw.one_in(6)) layers.add(Concat{Sigmoid{}, Identity{}, Sequential{widening, GELU{}}});
    if (draw.one_in(8)) layers.add(Residual{Identity{}});
    // Over one channel it would make all samples equal, and leave a later ReLU to rounding.
    if (draw.one_in(6) && layers.output_shape()[0] > 1) layers.add(LayerNorm{0.1});
  };
  const Index width = layers.output_shape()[0];
  if (layers.output_shape().rank() == 1)
    return add_around(Linear{width}, Linear{draw.between(1, 9)});
  add_around(Conv2d{width, 3, 1, 1, 1, draw.one_in(2) ? 1 : width}, Conv2d{draw.between(1, 9), 1});
}

template <Backend B>
detail::GraphBuilder<B> draw_network(Draw& draw, bool all_divisible, bool with_blocks) {
  detail::GraphBuilder<B> layers(
      Shape{draw.between(1, 4), draw.between(8, 12), draw.between(8, 12)});
  if (with_blocks) draw_blocks(draw, layers);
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
  if (with_blocks) draw_blocks(draw, layers);
  // The mean of one normalised sample is 0 but for rounding, which would then decide a ReLU.
  if (with_blocks && draw.one_in(3)) layers.add(Sequential{Sigmoid{}, GlobalAvgPool{}});
  layers.add(Flatten{});
  for (Index i = draw.between(0, 3); i > 0; --i) {
    if (draw.one_in(3)) layers.add(Dropout{0.3});
    layers.add(Linear{draw.between(1, 40), draw.one_in(2)});
    if (draw.one_in(2)) layers.add(ReLU{});
    if (draw.one_in(4) && !all_divisible) layers.add(Scale{});
    if (with_blocks && draw.one_in(2)) draw_blocks(draw, layers);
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
      const auto drawn =
          static_cast<Placement>(Random(seed).below(layers[i].makes_sequences() ? 4 : 3, i));
      if (detail::obstacle_to(drawn, layers[i]) == nullptr) arrangement.placements[i] = drawn;
      if (!layers[i].tied_layer) continue;
      const Placement of_owner = arrangement.placements[*layers[i].tied_layer];
      if (!detail::fits_tie(arrangement.placements[i], layers[i], of_owner))
        arrangement.placements[i] = detail::splits_weights(of_owner)
                                        ? detail::placement_beside(layers[i], of_owner)
                                        : Placement::by_samples;
    }
    return arrangement;
  }
};

/// That is refused.
inline bool measures_in_passes(const Arrangement& arrangement, std::span<const LayerInfo> layers) {
  return std::any_of(layers.begin() + detail::last_clean_cut(layers, arrangement.first_split()),
                     layers.end(),
                     [](const LayerInfo& layer) { return layer.has(Change::by_forward_pass); });
}

enum class Kind : std::uint8_t { data, model, hybrid, any };

inline AnyPlan draw_plan(Draw& draw, Kind kind, std::span<const LayerInfo> layers, int workers,
                         int servers) {
  Hybrid<> hybrid{
      .scheme = static_cast<Scheme>(draw.between(0, 2)),
      .group_size = draw.one_in(2) ? 0 : std::gcd(workers, static_cast<int>(draw.between(2, 4))),
      .sharding = static_cast<Sharding>(draw.between(0, servers > 0 ? 1 : 3))};
  const Index cut = draw.between(0, std::ssize(layers) - 1);
  if (draw.one_in(2) && layers[cut].name != Scale::name) hybrid.cut = cut;
  AnyPlan plan = hybrid;
  if (kind == Kind::data) plan = DataParallel<>{.sharding = hybrid.sharding};
  if (kind == Kind::model)
    plan = ModelParallel<>{.group_size = hybrid.group_size, .sharding = hybrid.sharding};
  const Index seed = kind == Kind::any ? draw.between(0, 1000) : 0;
  if (kind == Kind::any) plan = AnyPlacement{{}, hybrid, seed};
  if (kind >= Kind::hybrid && measures_in_passes(plan.arrange(layers), layers)) {
    hybrid.scheme = Scheme::all_at_once;
    plan = kind == Kind::any ? AnyPlan(AnyPlacement{{}, hybrid, seed}) : AnyPlan(hybrid);
  }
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

/// For those layers. Negative seeds give frozen ones too.
template <Backend B>
DrawnRun<B> draw_settings(Draw& draw, Index seed, const detail::GraphBuilder<B>& layers,
                          int most_ranks) {
  const auto kind = static_cast<Kind>(seed & 3);
  BasicRun<B> run{layers,
                  draw.between(1, 30),
                  draw.between(1, 24),
                  {},
                  {draw.one_in(2) ? Overlap::on : Overlap::off, draw.between(0, 3) * 4000},
                  {draw.one_in(2) ? 1 : draw.between(2, 3)},
                  static_cast<Optimizer>(draw.between(0, 2)),
                  draw.one_in(3)};
  if (draw.one_in(3)) run.gradients.clip_norm = 0.5;
  if (seed < 0) {
    // A BatchNorm that only ever gets one value is refused.
    const LayerInfo* const norm = detail::smallest_batch_norm(run.layers.layers());
    if (norm != nullptr && detail::pixels_of(*norm) == 1) {
      run.samples = std::max(run.samples, run.gradients.micro_batches + 1);
      run.batch = std::max(run.batch, run.gradients.micro_batches + 1);
    }
    run.label_smoothing = draw.one_in(2) ? 0.2 : 0;
    run.parameters.decays_biases = draw.one_in(2);
    for (const LayerInfo& layer : run.layers.layers()) {
      for (const ParameterSpec& spec : layer.parameters) {
        if (seed % 7 < -4 && draw.one_in(2)) run.parameters.frozen.push_back(layer.name_of(spec));
      }
    }
  }
  const auto ranks = static_cast<int>(detail::round_up(draw.between(1, most_ranks), processes()));
  const auto servers = static_cast<int>(draw.one_in(6) ? draw.between(0, ranks - 1) : 0);
  return {run, ranks, draw_plan(draw, kind, run.layers.layers(), ranks - servers, servers)};
}

/// A seed gives the same on every back end. Negative ones give blocks too.
template <Backend B>
DrawnRun<B> draw_run(Index seed, int most_ranks) {
  Draw draw(seed);
  const bool splits_all = static_cast<Kind>(seed & 3) == Kind::model;
  return draw_settings(draw, seed, draw_network<B>(draw, splits_all, seed < 0), most_ranks);
}

}  // namespace dlpar::test
