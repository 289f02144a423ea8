// The same bits on any number of workers.

#include <bit>
#include <set>

#include <dlpar/io.hpp>
#include <dlpar/plan/fuse.hpp>

#include "support/draw_meshes.hpp"
#include "support/temporary_folder.hpp"

namespace test_of_plan_reproducible {

using namespace dlpar;
using namespace dlpar::test;

using FloatRun = BasicRun<Cpu<float>>;

/// Of all that a run shows: metrics, norms, weights, running statistics, state and predictions.
std::vector<std::uint64_t> bits_of(const FloatRun& run, Group& world, const AnyPlan& plan) {
  std::vector<std::uint64_t> bits;
  const auto note = [&](double value) { bits.push_back(std::bit_cast<std::uint64_t>(value)); };
  const auto data = random_samples(run.layers, run.samples);
  auto trainer = run.make(world, plan);
  trainer.fit(data, {.epochs = 2, .batch = run.batch}, OnStep{[&](const Progress& now) {
                note(now.this_epoch.total_loss);
                note(trainer.gradient_norm().value_or(0));
              }});
  const Metrics metrics = trainer.evaluate(data, {run.batch + 1});
  note(metrics.total_loss);
  note(metrics.top_k_hits);
  for (const float value : trainer.predict(data, {run.batch + 2})) note(value);
  for (const float value : all_weights(trainer)) note(value);
  for (const ParameterInfo& info : trainer.parameters().list()) {
    for (const float value : trainer.parameters().optimizer_state(info.name)) note(value);
  }
  return bits;
}

/// Where there is AVX-512, every other worker does without it.
void check_same_bits(const FloatRun& run, int ranks, const AnyPlan& plan) {
  FloatRun plain = run;
  plain.backend.threads = 1;
  plain.backend.isa = supported_isas().back();
  plain.communication = {};
  plain.gradients.micro_batches = 1;
  plain.memory = {};
  std::vector<std::uint64_t> expected;
  on_one_worker([&](Group& world) { expected = bits_of(plain, world, DataParallel<>{}); });
  launch_at_least(ranks, [&](Group& world) {
    FloatRun own = run;
    own.backend.isa = plain.backend.isa;
    if (world.rank() % 2 == 0 && detail::is_supported(Isa::avx2)) own.backend.isa = Isa::avx2;
    CHECK(bits_of(own, world, plan) == expected);
  });
}

void keep_fused_layers_together(Pipeline& pipeline, detail::Graph graph,
                                const ParameterOptions& options) {
  graph.apply(options);
  const detail::Strategy alone(graph.layers(), DataParallel<>{}, {.reproducible = true});
  std::set<Index> starts;
  for (const detail::FusedLayers& fused : detail::Fuser(graph, alone).run())
    starts.insert(fused[0].layers.begin);
  for (const Index cut : detail::named_cuts(pipeline.cuts, graph.layers())) {
    if (!starts.contains(cut)) pipeline.cuts.clear();
  }
  if (std::ssize(starts) < pipeline.stages) pipeline = {};
}

/// With up to a dozen chunks in a batch, of which the last may be short.
template <Backend B>
DrawnRun<B> draw_reproducible(Index seed) {
  DrawnRun<B> drawn = draw_mesh_run<B>(seed, 9);
  BasicRun<B>& run = drawn.run;
  Draw draw(2'000'000 + seed);
  Arrangement arrangement = drawn.plan.arrange(run.layers.layers());
  keep_fused_layers_together(arrangement.pipeline, run.layers, run.parameters);
  const std::vector<AnyPlan> plans = with_each_policy(
      DataParallel<>{.sharding = arrangement.sharding, .pipeline = arrangement.pipeline});
  drawn.plan = plans[draw.between(0, std::ssize(plans) - 1)];
  if (drawn.ranks > 1 && draw.one_in(6))
    drawn.plan = DataParallel{
        ParameterServer({.servers = static_cast<int>(draw.between(1, drawn.ranks - 1))})};
  run.reproducible = true;
  run.batch = draw.between(2, 12 * detail::least_chunk(run.layers.layers()));
  run.samples = run.batch + draw.between(0, run.batch);
  run.gradients.micro_batches = draw.between(1, 5);
  run.backend = {static_cast<int>(draw.between(1, 3)),
                 static_cast<ConvolutionAlgorithm>(draw.between(0, 2))};
  return drawn;
}

TEST_CASE("property: any network in float has one worker's bits" *
          doctest::test_suite("everywhere")) {
  const Index seeds = affordable(100);
  for (Index seed = -seeds; seed < seeds; ++seed) {
    INFO("seed ", seed);
    const auto [run, ranks, plan] = draw_reproducible<Cpu<float>>(seed);
    check_same_bits(run, ranks, plan);
  }
}

TEST_CASE("property: a reproducible run computes what a plain one does on whole batches") {
  for (Index seed = -40; seed < 20; ++seed) {
    INFO("seed ", seed);
    auto [run, ranks, plan] = draw_reproducible<Cpu<double>>(seed);
    const Outcome outcome = run.on(ranks, plan);
    run.gradients.micro_batches = 1;
    check_equal(outcome, run.alone());
  }
}

TEST_CASE("layers that are large enough for threads, slabs and turns have the same bits") {
  constexpr auto gpt = Sequential{
      Input{300},
      models::Gpt2{.vocabulary = 8200, .positions = 300, .width = 16, .layers = 1, .heads = 2}};
  constexpr auto convnet = Sequential{Input{3, 23, 21},
                                      models::ResNetStage{.blocks = 1, .width = 40},
                                      models::ConvNeXtBlock{0.2},
                                      AvgPool2d{4},
                                      Flatten{},
                                      Linear{300},
                                      GELU{},
                                      Linear{5}};
  FloatRun run{.layers = detail::GraphBuilder<Cpu<float>>(gpt),
               .samples = 3,
               .batch = 3,
               .backend = {3},
               .gradients = {2, 0.1},
               .optimizer = Optimizer::adamw,
               .reproducible = true};
  check_same_bits(run, 4, DataParallel<>{.pipeline = {2}});
  run.layers = detail::GraphBuilder<Cpu<float>>(convnet);
  run.samples = run.batch = 5 * detail::least_chunk(run.layers.layers()) - 1;
  check_same_bits(run, 3, DataParallel<>{});
}

TEST_CASE("property: however chunks are dealt, their subtrees make the same tree") {
  const auto tree_of = [](Index all, Draw* draw) {
    std::vector<std::pair<Range, std::string>> sums;
    for (Index next = 0; next < all; ++next) {
      // Whatever a worker can finish by itself, the others take as one subtree.
      const Range own = detail::first_subtree(
          {next, draw != nullptr ? draw->between(next + 1, all) : next + 1}, all);
      const std::size_t before = sums.size();
      const auto merge = [&](std::size_t floor) {
        for (; sums.size() > floor + 1 &&
               detail::are_siblings(sums.rbegin()[1].first, sums.back().first, all);
             sums.pop_back())
          sums.rbegin()[1] = {{sums.rbegin()[1].first.begin, sums.back().first.end},
                              '(' + sums.rbegin()[1].second + ' ' + sums.back().second + ')'};
      };
      for (next = own.begin; next < own.end; ++next)
        sums.emplace_back(Range{next, next + 1}, detail::text(next)), merge(before);
      REQUIRE(sums.size() == before + 1);
      merge(0);
      --next;
    }
    REQUIRE(sums.size() == 1);
    return sums[0].second;
  };
  CHECK(tree_of(7, nullptr) == "(((0 1) (2 3)) ((4 5) 6))");
  for (Index all = 1; all < 70; ++all) {
    Draw draw(all);
    CHECK(tree_of(all, &draw) == tree_of(all, nullptr));
  }
}

TEST_CASE("checkpoints have the same bytes, know their mode, and resume at the right speed") {
  const TemporaryFolder folder;
  const auto data = random_samples(small_resnet.input_shape(), 5, 150);
  const auto train = [&](const char* name, int workers, Index epochs, bool reproducible = true) {
    Progress end;
    launch({.workers = workers}, [&](Group& world) {
      auto trainer = make_trainer<DataParallel<>, Cpu<float>>(
          world, small_resnet, SoftmaxCrossEntropy{}, AdamW{}, {.reproducible = reproducible});
      const Progress own =
          trainer.fit(data, {.epochs = epochs,
                             .batch = 70,
                             .checkpoints = io::checkpoints(trainer, folder.path() / name)});
      if (world.rank() == 0) end = own;
    });
    return end;
  };
  train("whole", 1, 2);
  train("broken", 5, 1);
  const Progress resumed = train("broken", 3, 2);
  CHECK(folder.read("broken") == folder.read("whole"));
  CHECK(resumed.samples == 300);
  CHECK(resumed.samples_per_second() * resumed.seconds == doctest::Approx(150));
  check_throws<Error>([&] { train("whole", 1, 2, false); }, {"reproducibility"});
}

/// Says that it has a statistic, which is enough to be refused.
struct Counter : Scale {
  static std::vector<ParameterSpec> parameters(const Shape& /*input*/) {
    return {{.name = "count", .shape = {1}, .change = Change::by_forward_pass}};
  }
};

TEST_CASE("what cannot keep the promise is refused") {
  const auto check_refused = [](const Layers& layers, const AnyPlan& plan, std::string_view words,
                                const MemoryOptions& memory = {}) {
    launch({.workers = 2}, [&](Group& world) {
      check_throws<Error>(
          [&] { Run{.layers = layers, .memory = memory, .reproducible = true}.make(world, plan); },
          {"reproducible", words});
    });
  };
  check_refused(Layers(cnn), Hybrid<>{}, "layer 9 (Linear) is split");
  check_refused(Layers(cnn), DataParallel<ButterflyMixing>{}, "not exact");
  check_refused(Layers(cnn), DataParallel<>{}, "lossy_bfloat16", {.lossy_bfloat16 = true});
  check_refused(Layers(Sequential{Input{3}, Counter{}}), DataParallel<>{},
                "sums over the workers itself");
  check_refused(Layers(cnn), DataParallel<>{.pipeline = {.cuts = {"1"}}},
                "runs as one with layer 0");
  constexpr TiedLinear tied{4, "0.weight"};
  check_refused(Layers(Sequential{Input{3}, Embedding{4, 4}, tied, tied}),
                DataParallel<>{.pipeline = {2}}, "two layers are tied");

  if (supported_isas().size() == 1) return;
  launch({.workers = 2}, [](Group& world) {
    const Run run{.layers = Layers(cnn),
                  .backend = {.isa = supported_isas()[world.rank()]},
                  .reproducible = true};
    check_throws<Error>([&] { run.make(world, DataParallel<>{}); }, {"reproducibility"});
  });
}

TEST_CASE("a plan that splits layers may be reproducible where each group is one worker") {
  const FloatRun run{.layers = detail::GraphBuilder<Cpu<float>>(cnn),
                     .samples = 70,
                     .batch = 50,
                     .reproducible = true};
  check_same_bits(run, 3, ModelParallel<>{.group_size = 1});
}

}  // namespace test_of_plan_reproducible
