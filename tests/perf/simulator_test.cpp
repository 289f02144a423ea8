// The model beside the trainer that it describes. Nothing here depends on a time.

#include <dlpar/perf.hpp>

#include <dlpar/perf/simulator.hpp>
#include <dlpar/runtime/worker.hpp>

#include "support/draw_meshes.hpp"

namespace test_of_perf_simulator {

using namespace dlpar;

// All that is sent divides evenly among four workers.
// clang-format off
constexpr auto net = Sequential{Input{4, 12, 12},
    Conv2d{.channels = 24, .kernel = 3, .padding = 1}, BatchNorm{}, ReLU{}, MaxPool2d{2},
    Residual{Sequential{Conv2d{.channels = 24, .kernel = 3, .padding = 1}, ReLU{}}},
    Flatten{}, Linear{200}, ReLU{}, Dropout{}, Linear{64}, ReLU{}, Linear{12}};
// clang-format on

const perf::Machine threads{
    {.flops_per_second = 1e9, .bytes_per_second = 1e9, .is_cpu = true}, {1e9}, 4, {1e9}};

/// Compares the most that a worker sends in a step, and returns the first one's memory.
Index check_bytes(const AnyPlan& plan, perf::Job job) {
  job.scalar_bytes = sizeof(double);
  const auto batch = test::random_samples(net.input_shape(), 12, job.batch);
  std::vector<Index> sent(job.workers);
  Index memory = 0;
  launch({.workers = job.workers}, [&](Group& world) {
    auto trainer = make_trainer<Cpu<double>>(
        plan, world, net, SoftmaxCrossEntropy{}, Sgd{.momentum = 0.9},
        {.communication = job.communication, .gradients = {job.micro_batches}});
    trainer.step(batch);  // The first also makes sure of its memory.
    const Traffic before = world.sent();
    trainer.step(batch);
    sent[world.rank()] = (world.sent() - before).bytes;
    if (world.rank() == 0) memory = trainer.memory_bytes();
  });
  sent.resize(job.workers - plan.traits().servers);
  CHECK(static_cast<Index>(perf::predict_step(net, plan, threads, job).sent_bytes) ==
        *std::max_element(sent.begin(), sent.end()));
  return memory;
}

TEST_CASE("predicted bytes equal counted bytes under every plan that the planner tries") {
  for (const int workers : {2, 4}) {
    const auto plans = perf::candidate_policies(perf::candidate_plans(net, workers));
    for (std::size_t i = 0; i < plans.size(); ++i) {
      INFO(plans[i].name, " on ", workers);
      check_bytes(plans[i].plan,
                  {32, workers, i % 5 == 0 ? 2 : 1, {Overlap::off, i % 2 == 0 ? 0 : 1 << 20}});
    }
  }
}

TEST_CASE("and under those that it does not") {
  check_bytes(DataParallel<OneToAll>{}, {32, 4});
  check_bytes(DataParallel<ButterflyMixing>{}, {32, 4});
  check_bytes(DataParallel{ParameterServer({.servers = 2})}, {32, 4});
  check_bytes(Hybrid<Ring>{{}, Scheme::slices, VariableBatch{}, std::nullopt, 2}, {32, 4});
}

TEST_CASE("property: the simulator's memory is the executor's, on every rank") {
  for (Index seed = -60; seed < 60; ++seed) {
    INFO("seed ", seed);
    const auto drawn = seed % 3 == 0 ? test::draw_mesh_run<Cpu<double>>(seed, 6)
                                     : test::draw_run<Cpu<double>>(seed, 5);
    const test::Run& run = drawn.run;
    const auto batch = test::random_samples(run.layers, run.batch);
    launch({.workers = drawn.ranks}, [&](Group& world) {
      auto trainer = run.make(world, drawn.plan);
      detail::Worker& worker = trainer.core().worker();
      detail::Executor& executor = worker.executor();
      executor.plan(executor.task_for(detail::Purpose::train, run.batch));
      const perf::Prediction step = detail::Simulator::run(
          worker.graph(), worker.sharded(), executor.program(), executor.memory(), threads);
      trainer.step(batch);
      CHECK(static_cast<Index>(step.memory_bytes) == trainer.memory_bytes());
    });
  }
}

/// A policy's `cost` is for buffers that divide evenly, so all sizes are multiples of four.
test::Layers draw_even_network(test::Draw& draw) {
  const auto width = [&] { return 4 * draw.between(1, 6); };
  test::Layers layers(Shape{4, draw.between(4, 7), draw.between(4, 7)});
  for (Index i = draw.between(0, 2); i > 0; --i) {
    const Conv2d conv{width(), 3, 1, 1, 1, draw.one_in(3) ? 4 : 1, draw.one_in(2)};
    layers.add(conv);
    if (draw.one_in(3)) layers.add(BatchNorm{});
    if (draw.one_in(2)) layers.add(ReLU{});
    if (draw.one_in(3)) layers.add(Residual{Sequential{conv, Tanh{}}});
    if (draw.one_in(4)) layers.add(Concat{Identity{}, conv});
    if (draw.one_in(3)) layers.add(MaxPool2d{2});
  }
  layers.add(Flatten{});
  for (Index i = draw.between(0, 3); i > 0; --i) {
    layers.add(Linear{width(), draw.one_in(2)});
    if (draw.one_in(2)) layers.add(Sequential{ReLU{}, Dropout{}});
    if (draw.one_in(4)) layers.add(LayerNorm{});
  }
  layers.add(Linear{width()});
  return layers;
}

TEST_CASE(
    "property: the simulator's bytes are those that the transport counts for the first worker") {
  for (Index seed = 0; seed < 200; ++seed) {
    INFO("seed ", seed);
    test::Draw draw(seed);
    test::Run run{draw_even_network(draw)};
    run.communication = {draw.one_in(2) ? Overlap::on : Overlap::off, draw.between(0, 3) * 4000};
    run.gradients = {draw.between(1, 4), draw.one_in(3) ? std::optional(0.5) : std::nullopt};
    run.batch = 16 * run.gradients.micro_batches;
    const int workers = draw.one_in(3) ? 2 : 4;
    AnyPlan plan =
        test::draw_plan(draw, static_cast<test::Kind>(seed & 3), run.layers.layers(), workers, 0);
    if (draw.one_in(4))
      plan = test::OnMesh{
          {}, plan, static_cast<int>(draw.between(1, workers / 2)), Sharding::weights, {2}};
    run.memory.recompute = draw.one_in(3);
    run.reproducible = draw.one_in(5);
    if (run.reproducible) {
      plan = DataParallel<Ring>{.sharding = static_cast<Sharding>(draw.between(0, 3))};
      run.batch = 32 * detail::least_chunk(run.layers.layers());
    }
    INFO(plan.communicator().name());
    const auto batch =
        test::random_samples(run.layers.input_shape(), run.layers.output_shape()[0], run.batch);
    launch({.workers = workers}, [&](Group& world) {
      auto trainer = run.make(world, plan);
      trainer.step(batch);  // The first also makes sure of its memory.
      const Traffic before = world.sent();
      trainer.step(batch);
      if (world.rank() > 0) return;
      detail::Worker& worker = trainer.core().worker();
      const double simulated =
          detail::Simulator::run(worker.graph(), worker.sharded(), worker.executor().program(),
                                 worker.executor().memory(), threads)
              .sent_bytes;
      CHECK(static_cast<Index>(simulated) == (world.sent() - before).bytes);
    });
  }
}

TEST_CASE("a predicted pipeline is idle for (stages - 1) / micro-batches of its busy time") {
  constexpr auto layer = Linear{1024};
  const perf::Network even =
      Sequential{Input{1}, layer, layer, layer, layer, layer, layer, layer, layer, layer};
  const perf::Machine machine{{.flops_per_second = 1e9, .bytes_per_second = 1e15}, {1e15}};
  for (const auto schedule :
       {PipelineSchedule::one_forward_one_backward, PipelineSchedule::gpipe}) {
    for (const int stages : {2, 4}) {
      const perf::Prediction step =
          perf::predict_step(even, DataParallel<>{.pipeline = {stages, schedule}}, machine,
                             {.batch = 8192, .workers = stages, .micro_batches = 8});
      CHECK(step.waiting_seconds() / step.compute_seconds ==
            doctest::Approx((stages - 1) / 8.0).epsilon(0.02));
    }
  }
}

TEST_CASE("the planner fits a model that no worker holds, or says by how much it misses") {
  const perf::Network gpt =
      Sequential{Input{64}, models::Gpt2{.vocabulary = 500, .width = 256, .heads = 4}};
  const perf::Job job{.batch = 64, .workers = 4, .optimizer_states = 2};
  const double weights_and_state = 12.0 * static_cast<double>(gpt.parameter_count());
  const auto choices = perf::rank_plans(gpt, threads, job, {.memory_bytes = weights_and_state / 2});
  for (const char* way : {"sharded weights", "4 stages", "recomputed", "micro-batches"}) {
    CHECK_MESSAGE(std::any_of(choices.begin(), choices.end(),
                              [&](const perf::Choice& choice) {
                                return choice.name.find(way) != std::string::npos;
                              }),
                  way);
  }
  for (const perf::Choice& choice : choices)
    CHECK(choice.step.memory_bytes <= weights_and_state / 2);
  test::check_throws<Error>(
      [&] { perf::rank_plans(gpt, threads, job, {.memory_bytes = weights_and_state / 5}); },
      {"MB too many"});

  const perf::Machine card{perf::device_named("v100")};
  const perf::Choice alone = perf::rank_plans(gpt, card, {.batch = 4, .optimizer_states = 2},
                                              {.memory_bytes = weights_and_state * 0.8})[0];
  CHECK(alone.job.offloaded);
}

TEST_CASE("predicted memory is near the trainer's") {
  for (const AnyPlan& plan :
       {AnyPlan(DataParallel<>{}), AnyPlan(Hybrid<>{}), AnyPlan(ModelParallel<>{})}) {
    const perf::Job job{.batch = 512, .workers = 2, .scalar_bytes = sizeof(double)};
    const auto held = static_cast<double>(check_bytes(plan, job));
    CHECK(perf::predict_step(net, plan, threads, job).memory_bytes / held ==
          doctest::Approx(1).epsilon(0.2).scale(0));
  }
}

}  // namespace test_of_perf_simulator
