// Transformers and recurrent networks under every plan.

#include <algorithm>
#include <vector>

#include <dlpar/perf.hpp>

#include "support/draw_sequences.hpp"

namespace test_of_plan_sequence_plans {

using namespace dlpar;
using namespace dlpar::test;

Index occurrences(const std::string& text, const std::string& words) {
  Index count = 0;
  for (std::size_t at = 0; (at = text.find(words, at)) != std::string::npos; ++at) ++count;
  return count;
}

TEST_CASE("property: any network of sequences, plan and worker count equals one worker" *
          doctest::test_suite("everywhere")) {
  const Index seeds = processes() > 1 ? 30 : sanitizable(240);
  for (Index seed = -seeds / 2; seed < seeds; ++seed) {
    INFO("seed ", seed);
    auto [run, ranks, plan] = draw_sequence_run<Cpu<double>>(seed, 7);
    run.backend.threads = std::abs(seed) % 5 == 0 ? 2 : 1;
    check_equal(run.on(ranks, plan), run.alone());
  }
}

TEST_CASE("a small Llama and an LSTM under each plan, on 1 to 7 workers") {
  constexpr models::Llama llama{.vocabulary = 11,
                                .width = 12,
                                .layers = 1,
                                .heads = 6,
                                .key_heads = 3,
                                .mlp_width = 10,
                                .deviation = 0.3};
  for (const Layers& layers :
       {Layers(Sequential{Input{5}, llama}),
        Layers(Sequential{Input{5}, Embedding{11, 4}, Lstm{.features = 6, .padding_token = 0},
                          Linear{11}})}) {
    const Run run{layers, 5, 3};
    const Outcome expected = run.alone();
    for (int workers = 1; workers <= 7; ++workers) {
      for (const AnyPlan& plan : {AnyPlan(DataParallel<>{}), AnyPlan(ModelParallel<>{}),
                                  AnyPlan(Hybrid<>{.scheme = static_cast<Scheme>(workers % 3)})})
        check_equal(run.on(workers, plan), expected);
    }
  }
}

TEST_CASE("logits are made a few tokens at a time, and that changes nothing") {
  constexpr Index vocabulary = 8192;
  for (const bool is_tied : {false, true}) {
    Layers layers(Shape{130});
    layers.add("embed", Embedding{vocabulary, 2});
    is_tied ? layers.add(TiedLinear{vocabulary, "embed.weight"}) : layers.add(Linear{vocabulary});
    const auto batch = random_samples(layers, 3);
    const auto weights_after_a_step = [&](int workers, const AnyPlan& plan, Index micro_batches,
                                          Index losses) {
      std::vector<double> weights;
      launch({.workers = workers}, [&](Group& world) {
        auto trainer = Run{.layers = layers, .gradients = {micro_batches}}.make(world, plan);
        trainer.step(batch);
        std::vector<double> own = all_weights(trainer);
        if (world.rank() > 0) return;
        CHECK(occurrences(trainer.program(3), " loss  ") == losses);
        CHECK(trainer.memory_bytes() < 2 * 130 * vocabulary * Index{sizeof(double)});
        weights = std::move(own);
      });
      return weights;
    };
    const std::vector<double> whole = weights_after_a_step(1, DataParallel<>{}, 3, 3);
    CHECK(relative_error(weights_after_a_step(1, DataParallel<>{}, 1, 2), whole) < 1e-10);
    CHECK(relative_error(weights_after_a_step(2, ModelParallel<>{}, 1, 2), whole) < 1e-10);
    // One worker takes two turns, and the other one.
    CHECK(relative_error(
              weights_after_a_step(2, DataParallel<>{.sharding = Sharding::gradients}, 1, 2),
              whole) < 1e-10);
  }
}

TEST_CASE("a transformer sends what Megatron's does, and the planner knows it") {
  constexpr Index batch = 3;
  constexpr Index tokens = 8;
  constexpr Index width = 16;
  const perf::Machine machine{
      {.flops_per_second = 1e9, .bytes_per_second = 1e9, .is_cpu = true}, {1e9}, 4, {1e9}};
  for (const int workers : {2, 4}) {
    const auto sent_by = [&](Index layers) {
      const models::Llama llama{.vocabulary = 12,
                                .width = width,
                                .layers = layers,
                                .heads = 8,
                                .key_heads = 4,
                                .mlp_width = 24};
      const auto net = Sequential{Input{tokens}, llama};
      const auto data = random_samples(Layers(net), batch);
      Index sent = 0;
      launch({.workers = workers}, [&](Group& world) {
        auto trainer = make_trainer<ModelParallel<Ring>, Cpu<double>>(world, net,
                                                                      SoftmaxCrossEntropy{}, Sgd{});
        trainer.step(data);
        const Traffic before = world.sent();
        trainer.step(data);
        if (world.rank() == 0) sent = (world.sent() - before).bytes;
      });
      return sent / Index{sizeof(double)};
    };
    // Four all-reduces of the activations, each in two halves; and one of the two norms' gradients.
    const Index of_block = (8 * batch * tokens * width + 2 * 2 * width) * (workers - 1) / workers;
    CHECK(sent_by(3) - sent_by(2) == of_block);

    const auto net = Sequential{
        Input{tokens},
        models::Gpt2{
            .vocabulary = 12, .positions = tokens, .width = width, .layers = 2, .heads = 4}};
    const auto data = random_samples(Layers(net), 8);
    for (const perf::NamedPlan& plan : perf::candidate_plans(net, workers)) {
      if (plan.name.find("take turns") != std::string::npos)
        continue;  // Its workers send unevenly.
      INFO(plan.name, " on ", workers);
      const AnyPlan ring = plan.plan.with_policy(Ring{});
      const perf::Prediction predicted = perf::predict_step(
          net, ring, machine, {.batch = 8, .workers = workers, .scalar_bytes = sizeof(double)});
      std::vector<Index> sent(workers);
      launch({.workers = workers}, [&](Group& world) {
        auto trainer = make_trainer<Cpu<double>>(ring, world, net, SoftmaxCrossEntropy{},
                                                 Sgd{.momentum = 0.9});
        trainer.step(data);
        const Traffic before = world.sent();
        trainer.step(data);
        sent[world.rank()] = (world.sent() - before).bytes;
      });
      CHECK(static_cast<Index>(predicted.sent_bytes) == std::ranges::max(sent));
    }
  }
}

TEST_CASE("between split layers, the tokens of even one sample are shared") {
  constexpr auto net = Sequential{
      Input{6},
      Named{"",
            models::Gpt2{.vocabulary = 9, .positions = 6, .width = 4, .layers = 1, .heads = 2}}};
  const Layers layers(net);
  const Arrangement arrangement = ModelParallel<>{}.arrange(layers.layers());
  for (std::size_t i = 0; i < layers.layers().size(); ++i) {
    const LayerInfo& layer = layers.layers()[i];
    INFO(layer.title());
    const bool ends_pair =
        layer.path.ends_with("o_proj") || layer.path.ends_with("down_proj") || i == 0;
    const bool lies_between =
        layer.name == "LayerNorm" || layer.name == "Dropout" || layer.name == "Sum" || i == 1;
    CHECK(arrangement.placements[i] == (ends_pair      ? Placement::by_inputs
                                        : lies_between ? Placement::by_tokens
                                                       : Placement::by_outputs));
  }
  const Run run{layers, 2, 1};
  check_equal(run.on(4, ModelParallel<>{}), run.alone());
}

TEST_CASE("workers that are not in lockstep train a language model too") {
  const Run run{Layers(Sequential{Input{5}, Named{"embed", Embedding{7, 4}}, Gru{4},
                                  TiedLinear{7, "embed.weight"}}),
                12, 4};
  for (const AnyPlan& plan : {AnyPlan(DataParallel<ButterflyMixing>{}),
                              AnyPlan(DataParallel{AsynchronousServer({.servers = 0})})}) {
    launch({.workers = 2}, [&](Group& world) {
      auto trainer = run.make(world, plan);
      const auto data = random_samples(run.layers, run.samples);
      const double before = trainer.evaluate(data).loss();
      trainer.fit(data, {.epochs = 5, .batch = run.batch});
      CHECK(trainer.evaluate(data).loss() < 0.9 * before);
    });
  }
}

}  // namespace test_of_plan_sequence_plans
