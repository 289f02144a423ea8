// Runs on a mesh of three axes, with every way to save memory that changes no result.
#pragma once

#include "support/draw_sequences.hpp"

namespace dlpar::test {

struct OnMesh {
  Automatic policy;
  AnyPlan placing;
  int group_size;
  Sharding sharding;
  Pipeline pipeline;

  Arrangement arrange(std::span<const LayerInfo> layers) const {
    return {.placements = placing.arrange(layers).placements,
            .group_size = group_size,
            .sharding = sharding,
            .pipeline = pipeline};
  }
};

/// At any layers that can be named, even between two that would be fused.
inline std::vector<std::string> draw_cuts(Draw& draw, std::span<const LayerInfo> layers,
                                          int stages) {
  std::vector<std::string> names;
  for (Index i = 1; i < std::ssize(layers); ++i) {
    const std::string& path = layers[i].path;
    const auto has_it = [&](const LayerInfo& layer) {
      return (layer.path + '.').starts_with(path + '.');
    };
    if (!path.empty() && std::none_of(layers.begin(), layers.begin() + i, has_it))
      names.push_back(path);
  }
  if (std::ssize(names) < stages - 1) return {};
  while (std::ssize(names) >= stages)
    names.erase(names.begin() + draw.between(0, std::ssize(names) - 1));
  return names;
}

template <Backend B>
DrawnRun<B> put_on_mesh(DrawnRun<B> drawn, Index seed, int most_ranks) {
  BasicRun<B>& run = drawn.run;
  const std::span<const LayerInfo> layers = run.layers.layers();
  Draw draw(1'000'000 + seed);
  const auto up_to = [&](Index most) { return static_cast<int>(draw.between(1, most)); };
  int stages = 0;
  int group_size = 0;
  do {
    stages = up_to(std::min<Index>(std::ssize(layers), 4));
    group_size = up_to(3);
    drawn.ranks = stages * group_size * up_to(4);
  } while (drawn.ranks > most_ranks || drawn.ranks % processes() != 0);

  Pipeline pipeline{stages, static_cast<PipelineSchedule>(draw.between(0, 1))};
  if (draw.one_in(2)) pipeline.cuts = draw_cuts(draw, layers, stages);
  const auto sharding = static_cast<Sharding>(std::min<Index>(draw.between(0, 5), 3));
  const std::vector<AnyPlan> plans =
      with_each_policy(OnMesh{{}, drawn.plan, group_size, sharding, pipeline});
  drawn.plan = plans[draw.between(0, std::ssize(plans) - 1)];
  if (detail::smallest_batch_norm(layers) == nullptr) run.gradients.micro_batches = up_to(7);
  run.memory.recompute = draw.one_in(2);
  return drawn;
}

/// Of a CNN or of a network of sequences.
template <Backend B>
DrawnRun<B> draw_mesh_run(Index seed, int most_ranks) {
  return put_on_mesh(seed / 4 % 2 == 0 ? draw_run<B>(seed, 1) : draw_sequence_run<B>(seed, 1), seed,
                     most_ranks);
}

}  // namespace dlpar::test
