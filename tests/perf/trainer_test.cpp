// The model beside the trainer that it describes. Nothing here depends on a time.

#include <dlpar/perf.hpp>

#include "support/check.hpp"
#include "support/training.hpp"
#include "support/worlds.hpp"

namespace test_of_perf_trainer {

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
    trainer.step(batch);  // Only the first one asks whether the buffers fit.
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

TEST_CASE("predicted memory is near the trainer's") {
  for (const AnyPlan& plan :
       {AnyPlan(DataParallel<>{}), AnyPlan(Hybrid<>{}), AnyPlan(ModelParallel<>{})}) {
    const perf::Job job{.batch = 512, .workers = 2, .scalar_bytes = sizeof(double)};
    const auto held = static_cast<double>(check_bytes(plan, job));
    CHECK(perf::predict_step(net, plan, threads, job).memory_bytes / held ==
          doctest::Approx(1).epsilon(0.2).scale(0));
  }
}

}  // namespace test_of_perf_trainer
