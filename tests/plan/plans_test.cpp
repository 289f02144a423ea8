// The plan never changes the mathematics.

#include "support/draw.hpp"

namespace test_of_plan_plans {

using namespace dlpar;
using namespace dlpar::test;

/// Passes its input on, and notes the elements that are zero, by their place in the whole batch.
struct Spy {
  static constexpr std::string_view name = "Spy";
  static constexpr Divisible divisible = Divisible::channelwise;
  Tensor<int>* zeros;

  static constexpr Shape output_shape(const Shape& input) { return input; }

  struct Watching final : Stage<Cpu<double>> {
    Watching(Tensor<int>& notes, Range held) : zeros(notes), columns(held) {}
    void forward(const Pass<Cpu<double>>& pass) override {
      for (Index i = 0; i < std::ssize(pass.input); ++i) {
        pass.output[i] = pass.input[i];
        zeros(step, pass.places[i / columns.size()], columns.begin + i % columns.size()) =
            pass.input[i] == 0 ? 1 : 0;
      }
      ++step;
    }
    void backward(const Pass<Cpu<double>>& pass) override {
      std::copy(pass.output_gradient.begin(), pass.output_gradient.end(),
                pass.input_gradient.begin());
    }
    Tensor<int>& zeros;
    Range columns;
    Index step = 0;
  };

  std::unique_ptr<Stage<Cpu<double>>> make_stage(const StageSetup<Cpu<double>>& setup) const {
    return std::make_unique<Watching>(*zeros, setup.outputs);
  }
};

TEST_CASE("every plan and policy equals one worker, with dropout and a short last batch" *
          doctest::test_suite("everywhere")) {
  for (const auto way : {ConvolutionAlgorithm::direct, ConvolutionAlgorithm::prefer_winograd}) {
    const Run run{Layers(cnn), 10, 4, {.convolution = way}};
    const Outcome expected = run.alone();
    CHECK(expected.losses.size() == 2 * 3 + 1);
    for (const auto& plan : all_plans()) {
      for (const int workers : {1, 2, 3, 4, 7}) {
        if (processes() > 1 && workers % 3 != 1) continue;
        INFO(plan.first, " on ", workers);
        check_equal(run.on(workers, plan.second), expected);
      }
    }
  }
}

TEST_CASE("property: any network, batch, plan, policy and worker count equals one worker" *
          doctest::test_suite("everywhere")) {
  const Index seeds = processes() > 1 ? 60 : sanitizable(400);
  for (Index seed = -seeds / 2; seed < seeds; ++seed) {
    INFO("seed ", seed);
    auto [run, ranks, plan] = draw_run<Cpu<double>>(seed, 9);
    run.backend = {std::abs(seed) % 5 < 2 ? 2 : 1,
                   static_cast<ConvolutionAlgorithm>(std::abs(seed) % 3)};
    check_equal(run.on(ranks, plan), run.alone());
  }
}

TEST_CASE("widths that do not divide, or are smaller than the worker count") {
  const Run uneven{Layers(Sequential{Input{5}, Linear{5}, Linear{3}})};
  check_equal(uneven.on(2, Hybrid<>{}), uneven.alone());
  check_equal(uneven.on(2, ModelParallel<>{}), uneven.alone());
  const Run narrow{Layers(Sequential{Input{5}, Linear{2}, ReLU{}, Dropout{}, Linear{2}})};
  check_equal(narrow.on(3, Hybrid<>{}), narrow.alone());
  check_equal(narrow.on(3, ModelParallel<>{}), narrow.alone());
}

TEST_CASE("a run repeats bit for bit, on any number of threads") {
  Run run{Layers(cnn), 40, 32};
  for (const auto& plan : all_plans()) {
    run.backend.threads = 1;
    const Outcome first = run.on(3, plan.second);
    run.backend.threads = 2;
    CHECK(run.on(3, plan.second) == first);
  }
}

TEST_CASE("the gradient is the mean over samples, not over workers") {
  const Tensor<double> ones({3, 1}, {1, 1, 1});
  const Tensor<double> gradients({3, 1}, {1, 2, 6});
  for (const auto& plan : all_plans()) {
    launch({.workers = 2}, [&](Group& world) {
      auto trainer = make_trainer<Cpu<double>>(
          plan.second, world, Sequential{Input{1}, Linear{1, false}}, LinearLoss{}, Sgd{.lr = 1});
      trainer.parameters().set("0.weight", Tensor<double>({1, 1}));
      trainer.step(Batch{ones, gradients});
      CHECK(trainer.parameters().get("0.weight")(0, 0) == doctest::Approx(-3).epsilon(1e-14));
    });
  }
}

TEST_CASE("evaluation counts each sample once") {
  Tensor<double> logits({10, 2});
  for (Index i = 0; i < 10; ++i) logits(i, i < 2 ? 1 : 0) = 1;
  const Tensor<Index> labels({10});
  for (int workers = 1; workers <= 11; ++workers) {
    launch({.workers = workers}, [&](Group& world) {
      auto trainer = make_trainer<Hybrid<>, Cpu<double>>(world, Sequential{Input{2}, ReLU{}},
                                                         SoftmaxCrossEntropy{}, Sgd{});
      const Metrics metrics = trainer.evaluate(Batch{logits, labels}, {.batch = 4});
      CHECK(metrics.samples == 10);
      CHECK(metrics.accuracy() == 0.8);
    });
  }
}

TEST_CASE("first weights and dropout masks do not depend on how they are split") {
  const auto data = random_samples({5}, 7, 5);
  const auto draw = [&](int workers, const AnyPlan& plan) {
    std::pair<Tensor<double>, Tensor<int>> drawn{{}, Tensor<int>({20, 5, 7})};
    launch({.workers = workers}, [&](Group& world) {
      const auto net = Sequential{Input{5}, Linear{7}, Dropout{0.3}, Spy{&drawn.second}};
      auto trainer = make_trainer<Cpu<double>>(plan, world, net, SoftmaxCrossEntropy{}, Sgd{});
      const auto weights = trainer.parameters().get("0.weight");
      if (world.rank() == 0) drawn.first = weights;
      for (int step = 0; step < 20; ++step) trainer.step(data);
    });
    return drawn;
  };
  const auto alone = draw(1, DataParallel<>{});
  for (int workers = 2; workers <= 4; ++workers) {
    CHECK(draw(workers, DataParallel<>{}) == alone);
    CHECK(draw(workers, Hybrid<>{}) == alone);
  }
  const auto masks = alone.second.view();
  CHECK(Tensor<int>(masks[0]) != Tensor<int>(masks[1]));
  CHECK(Tensor<int>(masks.transpose()[0]) != Tensor<int>(masks.transpose()[1]));
  CHECK(std::abs(std::count(alone.second.begin(), alone.second.end(), 1) - 210) < 45);
}

}  // namespace test_of_plan_plans
