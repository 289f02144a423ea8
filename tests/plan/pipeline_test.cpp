#include <thread>

#include <dlpar/plan/balance.hpp>
#include <dlpar/runtime/worker.hpp>

#include "support/draw_meshes.hpp"

namespace test_of_plan_pipeline {

using namespace dlpar;
using namespace dlpar::test;
using namespace std::chrono_literals;

constexpr auto gpt = Sequential{
    Input{6},
    models::Gpt2{
        .vocabulary = 11, .positions = 6, .width = 8, .layers = 3, .heads = 2, .deviation = 0.3}};
constexpr auto mlp =
    Sequential{Input{5}, Linear{9}, Tanh{}, Linear{9}, Tanh{}, Linear{9}, Tanh{}, Linear{3}};

AnyPlan in_stages(const Pipeline& pipeline) { return DataParallel<>{.pipeline = pipeline}; }

TEST_CASE("property: any pipeline, mesh, sharding and recomputation equals one worker" *
          doctest::test_suite("everywhere")) {
  const Index seeds = affordable(200);
  for (Index seed = -seeds; seed < seeds; ++seed) {
    INFO("seed ", seed);
    const auto [run, ranks, plan] = draw_mesh_run<Cpu<double>>(seed, 12);
    check_equal(run.on(ranks, plan), run.alone());
  }
}

TEST_CASE("uneven micro-batches, and ignored labels, give one worker's gradient") {
  constexpr TiedLinear tied{4, "0.weight"};
  const Layers two_heads(
      Sequential{Input{3}, Embedding{4, 4}, Tanh{}, tied, Tanh{}, Linear{4}, tied});
  for (const Layers& layers : {Layers(mlp), Layers(gpt), two_heads}) {
    const Run run{.layers = layers, .samples = 16, .batch = 8, .gradients = {3}};
    for (const auto schedule :
         {PipelineSchedule::one_forward_one_backward, PipelineSchedule::gpipe})
      check_equal(run.on(3, in_stages({3, schedule})), run.alone());
  }
}

TEST_CASE("the copies of a tied weight stay equal, and count once in the norm") {
  const Run run{.layers = Layers(gpt), .communication = {Overlap::on}, .gradients = {2, 0.1}};
  const auto data = random_samples(run.layers, 8);
  std::vector<double> norms;
  on_one_worker([&](Group& world) {
    auto trainer = run.make(world, DataParallel<>{});
    for (int step = 0; step < 3; ++step)
      norms.push_back((trainer.step(data), trainer.gradient_norm().value_or(0)));
  });
  launch({.workers = 4}, [&](Group& world) {
    // With nothing else to do, the first stage keeps the table.
    auto trainer = run.make(world, in_stages({.cuts = {"0.embed_positions"}}));
    const detail::ParameterStore& store = trainer.core().worker().store();
    const Buffer& table = store.array(store.find("0.embed_tokens.weight"));
    for (const double norm : norms) {
      trainer.step(data);
      CHECK(trainer.gradient_norm().value_or(0) == doctest::Approx(norm).epsilon(1e-12));
      REQUIRE(table.count >= 11 * 8);
      check_same_on_all_ranks(world, {reinterpret_cast<const double*>(table.data),
                                      static_cast<std::size_t>(table.count)});
    }
  });
}

TEST_CASE("a tied table lives in the last stage, and only its rows travel") {
  constexpr Index vocabulary = 5000;
  const Run run{
      .layers = Layers(Sequential{
          Input{6}, models::Gpt2{.vocabulary = vocabulary, .width = 8, .layers = 2, .heads = 2}}),
      .gradients = {2}};
  const auto data = random_samples(run.layers, 4);
  launch({.workers = 2}, [&](Group& world) {
    auto trainer = run.make(world, in_stages({.cuts = {"0.layers.1"}}));
    CHECK(trainer.parameters().list()[0].local_rows.size() == world.rank() * vocabulary);
    trainer.step(data);
    const Traffic before = world.sent();
    trainer.step(data);
    const Index of_cut = Index{4} * 6 * 8 * sizeof(double);
    CHECK((world.sent() - before).bytes / of_cut == 2);
  });
}

TEST_CASE("a stage has just its own weights, and under 1F1B a bounded number of micro-batches") {
  launch({.workers = 2}, [](Group& world) {
    const auto bytes_with = [&](PipelineSchedule schedule, Index micro_batches) {
      const Run run{.layers = Layers(mlp), .gradients = {micro_batches}};
      auto trainer = run.make(world, in_stages({.schedule = schedule, .cuts = {"4"}}));
      for (const ParameterInfo& info : trainer.parameters().list())
        CHECK(info.local_rows.empty() == ((info.name < "4") != (world.rank() == 0)));
      trainer.step(random_samples(run.layers, 1000 * micro_batches));
      return trainer.memory_bytes();
    };
    const auto growth = [&](PipelineSchedule schedule) {
      return bytes_with(schedule, 16) - bytes_with(schedule, 4);
    };
    const Index of_a_layer = Index{1000} * 9 * sizeof(double);
    CHECK(growth(PipelineSchedule::gpipe) > 12 * 2 * of_a_layer);
    // But for the losses and ranks of the samples.
    CHECK(growth(PipelineSchedule::one_forward_one_backward) < 3 * of_a_layer);
  });
}

TEST_CASE("property: no other cuts make the dearest segment cheaper") {
  for (Index seed = 0; seed < 200; ++seed) {
    Draw draw(seed);
    std::vector<detail::PieceCost> pieces;
    for (Index i = 0, count = draw.between(3, 9); i < count; ++i)
      pieces.push_back(
          {i, static_cast<double>(draw.between(0, 9)), static_cast<double>(draw.between(0, 3))});
    const auto dearest = [&](Index first, Index second) {
      std::array costs{pieces[first].of_cut, pieces[first].of_cut + pieces[second].of_cut,
                       pieces[second].of_cut};
      for (const auto& piece : pieces)
        costs.at((piece.first_layer >= first ? 1 : 0) + (piece.first_layer >= second ? 1 : 0)) +=
            piece.own;
      return *std::max_element(costs.begin(), costs.end());
    };
    const std::vector<Index> cuts = detail::balanced_cuts(pieces, 3);
    REQUIRE((cuts[0] > 0 && cuts[0] < cuts[1]));
    for (Index second = 2; second < std::ssize(pieces); ++second) {
      for (Index first = 1; first < second; ++first)
        REQUIRE(dearest(cuts[0], cuts[1]) <= dearest(first, second));
    }
  }
}

TEST_CASE("GPT-2's head counts for five of its blocks") {
  const detail::GraphBuilder<void> graph(Sequential{Input{256}, models::Gpt2{}});
  detail::Strategy strategy(graph.layers(), in_stages({2}), {.ranks = 2});
  detail::choose_cuts(graph, strategy,
                      [](const detail::WeightFormat& format) { return format.shape.elements(); });
  CHECK(graph.layers()[strategy.cuts.at(0)].path.starts_with("0.layers.8"));
}

/// Squares its input, and keeps that in itself.
struct Hoarder {
  static constexpr std::string_view name = "Hoarder";
  static constexpr Shape output_shape(const Shape& input) { return input; }

  struct Hoarding final : Stage<Cpu<double>> {
    void forward(const Pass<Cpu<double>>& pass) override {
      x.assign(pass.input.begin(), pass.input.end());
      for (std::size_t i = 0; i < x.size(); ++i) pass.output[i] = x[i] * x[i];
    }
    void backward(const Pass<Cpu<double>>& pass) override {
      for (std::size_t i = 0; i < x.size(); ++i)
        pass.input_gradient[i] = 2 * x[i] * pass.output_gradient[i];
    }
    std::vector<double> x;
  };

  static std::unique_ptr<Stage<Cpu<double>>> make_stage(const StageSetup<Cpu<double>>& /*setup*/) {
    return std::make_unique<Hoarding>();
  }
};

TEST_CASE("a user's stage that keeps a micro-batch in itself is right in a pipeline") {
  const Run run{.layers = Layers(Sequential{Input{5}, Linear{4}, Hoarder{}, Linear{3}}),
                .batch = 8,
                .gradients = {4}};
  for (const auto schedule : {PipelineSchedule::one_forward_one_backward, PipelineSchedule::gpipe})
    check_equal(run.on(2, in_stages({2, schedule, {"2"}})), run.alone());
}

TEST_CASE("pipelines that cannot be are refused") {
  const auto check_refused = [](int workers, const AnyPlan& plan, std::string_view words,
                                Index micro_batches = 1) {
    const Run run{.layers = Layers(mlp), .gradients = {micro_batches}};
    launch({.workers = workers},
           [&](Group& world) { check_throws<Error>([&] { run.make(world, plan); }, {words}); });
  };
  check_refused(3, in_stages({2}), "2 stages do not divide 3 workers");
  check_refused(1, in_stages({0}), "stages must be positive");
  check_refused(8, in_stages({8}), "7 layers are too few for 8 stages");
  check_refused(3, in_stages({.stages = 3, .cuts = {"2"}}), "3 stages take 2 cuts, not 1");
  check_refused(2, in_stages({.cuts = {"head"}}), "no layer or block \"head\"");
  check_refused(2, in_stages({.cuts = {"0"}}), "leaves a stage without layers");
  check_refused(3, in_stages({.cuts = {"4", "2"}}), "leaves a stage without layers");
  check_refused(2, in_stages({2}), "up to 1024 micro-batches", 1025);
  check_refused(4, in_stages({2}).with_policy(ButterflyMixing{}),
                "cannot be combined with butterfly-mixing");
  check_refused(4, in_stages({2}).with_policy(ParameterServer({.servers = 1})),
                "ranks that only serve");
  check_refused(4, Hybrid<>{.scheme = Scheme::slices, .pipeline = {2}}, "use Scheme::all_at_once");
  check_refused(4, Hybrid<>{.group_size = 4, .pipeline = {2}},
                "do not divide 2 workers in a stage");
}

TEST_CASE("a stage that stalls, fails or leaves is named") {
  const Run run{.layers = Layers(mlp), .gradients = {2}};
  const auto check_named = [&](FunctionRef<void()> mishap, std::string_view words) {
    const auto work = [&](Group& world) {
      auto trainer = run.make(world, in_stages({3}));
      trainer.step(random_samples(run.layers, 4));
      if (world.rank() == 1) return mishap();
      check_throws<CommError>([&] { trainer.step(random_samples(run.layers, 4)); }, {words});
    };
    CHECK_THROWS(launch({.workers = 3, .deadline = 2s}, work));
  };
  check_named([] { std::this_thread::sleep_for(4s); }, "waited for rank 1 (pipeline stage 1)");
  check_named([] { std::this_thread::sleep_for(300ms), throw Error("out of luck"); },
              "failure on rank 1 (pipeline stage 1): out of luck");
  check_named([] {}, "rank 1 (pipeline stage 1) has finished");
}

}  // namespace test_of_plan_pipeline
