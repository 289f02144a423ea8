// The snippets of docs/large-models.md and docs/reproducibility.md.

#include <cmath>
#include <iostream>

#include <dlpar/sequences.hpp>

using namespace dlpar;

namespace {

// clang-format off
constexpr auto gpt = Sequential{Input{16},
    Named{"", models::Gpt2{.vocabulary = 50, .positions = 16, .width = 16, .layers = 4, .heads = 2}}};

constexpr auto block = Recomputed{Residual{Sequential{LayerNorm{}, Linear{64}, GELU{}, Linear{16}}}};
constexpr auto marked = Sequential{Input{16}, Embedding{50, 16}, block, block, Linear{50}};
// clang-format on

/// The loss after a step.
double train(Trainer<Cpu<float>>& trainer) {
  const Tensor<float> tokens({16, 16});
  const Tensor<Index> labels({16, 16});
  trainer.step(Batch{tokens, labels});
  return trainer.evaluate(Batch{tokens, labels}).loss();
}

double in_a_pipeline(Group& world) {
  const DataParallel<> plan{.pipeline = {.stages = 4}};
  auto trainer = make_trainer<Cpu<float>>(plan, world, gpt, SoftmaxCrossEntropy{}, AdamW{},
                                          {.gradients = {.micro_batches = 16}});
  return train(trainer);
}

double on_three_axes(Group& world) {
  const ModelParallel<> plan{
      .group_size = 2, .sharding = Sharding::weights, .pipeline = {.cuts = {"layers.2"}}};
  auto trainer = make_trainer<Cpu<float>>(plan, world, gpt, SoftmaxCrossEntropy{}, AdamW{});
  return train(trainer);
}

double within_a_budget(Group& world) {
  auto trainer = make_trainer<DataParallel<>, Cpu<float>>(
      world, gpt, SoftmaxCrossEntropy{}, AdamW{}, {.memory = {.budget_bytes = 8'000'000'000}});
  return train(trainer);
}

double reproducibly(Group& world) {
  auto trainer = make_trainer<DataParallel<>, Cpu<float>>(world, gpt, SoftmaxCrossEntropy{},
                                                          AdamW{}, {.reproducible = true});
  return train(trainer);
}

double offloaded(Group& world) {
  const Offloaded optimizer{AdamW{.lr = 1e-3}};
  auto trainer =
      make_trainer<DataParallel<>, Cpu<float>>(world, gpt, SoftmaxCrossEntropy{}, optimizer);
  return train(trainer);
}

}  // namespace

int main() {
  launch({.workers = 8}, [](Group& world) {
    const double expected = offloaded(world);
    for (const auto way : {in_a_pipeline, on_three_axes, within_a_budget, reproducibly}) {
      if (!(std::abs(way(world) - expected) < 1e-3)) throw Error("the plan has changed the loss");
    }
    auto trainer =
        make_trainer<DataParallel<>, Cpu<float>>(world, marked, SoftmaxCrossEntropy{}, AdamW{});
    const double loss = train(trainer);
    if (world.rank() == 0) std::cout << "losses " << expected << " and " << loss << '\n';
  });
}
