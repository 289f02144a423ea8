// Split layers: what they send, what they store, and the variable batch size.

#include <array>
#include <cmath>

#include "support/run.hpp"

namespace test_of_plan_one_weird_trick {

using namespace dlpar;
using namespace dlpar::test;

/// Collective: the values that this worker sends in a step, less the few that any step sends.
Index values_of_a_step(Group& world, const AnyPlan& plan, const Layers& layers, Index batch) {
  const auto data = random_samples(layers.input_shape(), layers.output_shape()[0], batch);
  Trainer<Cpu<double>> trainer(plan, world, layers, SoftmaxCrossEntropy{}, Sgd{}, {});
  Trainer<Cpu<double>> idle(DataParallel<>{}, world, Layers(Shape{2}), SoftmaxCrossEntropy{}, Sgd{},
                            {});
  const Index start = world.sent().bytes;
  idle.step(random_samples({2}, 2, batch));
  const Index checks_and_metrics = world.sent().bytes - start;
  trainer.step(data);
  return (world.sent().bytes - start - 2 * checks_and_metrics) / 8;
}

using Matrix = Eigen::MatrixXd;

/// Linear, ReLU, Linear, with a cut between the two, as one would write it without a library.
struct SerialTrick {
  struct Weight {
    Matrix values;
    Matrix velocity = Matrix::Zero(values.rows(), values.cols());

    void update(const Matrix& gradient, double rate, double decay) {
      velocity = 0.9 * velocity - rate * (gradient + decay * values);
      values += velocity;
    }
  };

  void step(const ArrayDataset<double, Index>& data, const std::vector<std::vector<Index>>& passes,
            double rate, const VariableBatch& variable) {
    const auto batch = static_cast<double>(data.size());
    Matrix front_gradient = Matrix::Zero(front.values.rows(), front.values.cols());
    for (const std::vector<Index>& pass : passes) {
      Matrix back_gradient = Matrix::Zero(back.values.rows(), back.values.cols());
      for (const Index sample : pass) {
        const Eigen::VectorXd x = as_eigen(data.inputs()).row(sample);
        const Eigen::VectorXd hidden = front.values.lazyProduct(x).cwiseMax(0);
        Eigen::VectorXd error = 1 / (1 + (-back.values.lazyProduct(hidden)).array().exp());
        error(data.targets()(sample)) -= 1;
        back_gradient += error.lazyProduct(hidden.transpose());
        const Eigen::VectorXd blame =
            back.values.transpose().lazyProduct(error).cwiseProduct(hidden.cwiseSign());
        front_gradient += blame.lazyProduct(x.transpose());
      }
      const auto size = static_cast<double>(pass.size());
      back.update(back_gradient / size, rate * variable.lr_factor.value_or(size / batch),
                  0.01 * variable.decay_factor);
    }
    front.update(front_gradient / batch, rate, 0.01);
  }

  std::vector<double> weights() const {
    std::vector<double> all;
    for (const Matrix* matrix : {&front.values, &back.values}) {
      for (const double value : matrix->reshaped<Eigen::RowMajor>()) all.push_back(value);
    }
    return all;
  }

  Weight front;
  Weight back;
};

TEST_CASE("a variable batch equals a plain serial program") {
  struct Case {
    int workers;
    Hybrid<> plan;
    std::vector<std::vector<Index>> passes;
    Index micro_batches = 1;
  };
  const VariableBatch linear_rule;
  const std::vector<Case> cases{
      {3, {{}, Scheme::take_turns, linear_rule, 2}, {{0, 1, 2, 3}, {4, 5, 6}, {7, 8, 9}}},
      {3, {{}, Scheme::slices, VariableBatch{0.7, 0.3}, 2}, {{0, 1, 4, 7}, {2, 5, 8}, {3, 6, 9}}},
      {4,
       {{}, Scheme::take_turns, linear_rule, 2, 2, Sharding::gradients},
       {{0, 1, 2, 6, 7}, {3, 4, 5, 8, 9}}},
      {2, {{}, Scheme::take_turns, linear_rule, 2}, {{0, 1, 2}, {3, 4}, {5, 6, 7}, {8, 9}}, 2},
      {5, {{}, Scheme::take_turns, linear_rule, 2}, {{0}, {1}}},
      {1, {{}, Scheme::slices, VariableBatch{0.5}, 2}, {{0, 1, 2}}}};
  const Layers layers(Sequential{Input{4}, Linear{6, false}, ReLU{}, Linear{5, false}});
  for (const Case& given : cases) {
    Index batch = 0;
    for (const auto& pass : given.passes) batch += std::ssize(pass);
    const auto data = random_samples({4}, 5, batch);
    for (const Overlap overlap : {Overlap::off, Overlap::on}) {
      launch({.workers = given.workers}, [&](Group& world) {
        Trainer<Cpu<double>> trainer(
            given.plan, world, layers, IndependentLogistic{}, KrizhevskySgd{0.2, 0.9, 0.01},
            {.communication = {overlap}, .gradients = {given.micro_batches}});
        const auto first = [&](const char* name) {
          const Tensor<double> weight = trainer.parameters().get(name);
          return SerialTrick::Weight{as_eigen(weight)};
        };
        SerialTrick serial{first("0.weight"), first("2.weight")};
        for (const double lr_factor : {1.0, 1.0, 0.3}) {
          trainer.step(data, lr_factor);
          serial.step(data, given.passes, 0.2 * lr_factor, *given.plan.variable_batch);
        }
        INFO(given.workers, " workers");
        CHECK(relative_error(all_weights(trainer), serial.weights()) < 1e-12);
      });
    }
  }
}

TEST_CASE("every scheme sends the paper's number of values") {
  constexpr Index k = 4;
  constexpr Index n = 8;
  constexpr auto net = Sequential{Input{2, 6, 6}, Conv2d{16, 3}, Flatten{}, Linear{64},
                                  ReLU{},         Linear{32},    Linear{48}};
  constexpr Index convolution = 16 * 18 + 16;
  constexpr Index activations = 2 * (k - 1) * n * (256 + 64 + 32);
  // Each label goes to the others, and the loss reduces four numbers a sample, in two rounds each.
  constexpr Index loss = (k - 1) * n + 2 * 4 * k * n;
  launch({.workers = k}, [&](Group& world) {
    for (const Scheme scheme : {Scheme::all_at_once, Scheme::take_turns, Scheme::slices}) {
      CHECK(values_of_a_step(world, Hybrid<Ring>{.scheme = scheme}, Layers(net), k * n) ==
            activations + 2 * (k - 1) * convolution / k + loss);
    }
    for (const Sharding sharding : {Sharding::none, Sharding::state, Sharding::gradients}) {
      CHECK(values_of_a_step(world, DataParallel<Ring>{.sharding = sharding}, Layers(net), k * n) ==
            2 * (k - 1) * net.parameter_count() / k);
    }
  });
}

TEST_CASE("nothing that is sent grows with the classes, or with the width inside a pair") {
  launch({.workers = 4}, [](Group& world) {
    const auto sent = [&](Index width, Index classes) {
      const Layers layers(Sequential{Input{8}, Linear{width}, ReLU{}, Linear{16}, Linear{classes}});
      return values_of_a_step(world, ModelParallel<Ring>{}, layers, 12);
    };
    // The input is gathered. The pair's output is reduced and gathered, and so is its gradient.
    constexpr Index loss = 3 * 3 + 2 * 4 * 12;
    CHECK(sent(32, 20) == 12 * (8 + 2 * 2 * 16) * 3 / 4 + loss);
    CHECK(sent(3200, 2000) == sent(32, 20));
  });
}

TEST_CASE("a worker holds only its share of what is split or sharded") {
  Layers layers(Shape{64, 3, 3});
  layers.add(Conv2d{256, 3});
  layers.add(Flatten{});
  for (int i = 0; i < 12; ++i) layers.add(Linear{256});
  constexpr double weights = 8 * (256 * 577 + 12 * 256 * 257);
  const auto data = random_samples(layers.input_shape(), 256, 8);
  launch({.workers = 4}, [&](Group& world) {
    const auto copies_held = [&](const AnyPlan& plan, Index micro_batches,
                                 Overlap overlap = Overlap::off) {
      Trainer<Cpu<double>> trainer(plan, world, layers, SoftmaxCrossEntropy{}, AdamW{},
                                   {.backend = {1, ConvolutionAlgorithm::direct},
                                    .communication = {overlap, 0},
                                    .gradients = {micro_batches}});
      trainer.step(data);
      return static_cast<double>(trainer.memory_bytes()) / weights;
    };
    // Weights, two states and, with accumulation, a gradient. The rest is a layer's work space.
    const auto check = [](double held, double copies) {
      CHECK((held >= copies && held < copies + 0.6));
    };
    check(copies_held(DataParallel<>{}, 2), 4);
    check(copies_held(DataParallel<>{.sharding = Sharding::state}, 2), 2.5);
    check(copies_held(DataParallel<>{.sharding = Sharding::gradients}, 2), 1.75);
    check(copies_held(DataParallel<>{.sharding = Sharding::gradients}, 2, Overlap::on), 1.75);
    check(copies_held(ModelParallel<>{}, 1), 0.75);
    check(copies_held(ModelParallel<>{.group_size = 2}, 1), 1.5);
  });
}

TEST_CASE("the norm for clipping counts each element once") {
  // A replicated weight with the gradient 12, and a split one with 3 and 4.
  const Layers layers(Sequential{Input{1}, Linear{1, false}, Linear{2, false}});
  const Tensor<double> input({1, 1}, {1});
  const Tensor<double> target({1, 2}, {3, 4});
  for (const Sharding sharding : {Sharding::none, Sharding::gradients}) {
    launch({.workers = 2}, [&](Group& world) {
      Trainer<Cpu<double>, double> trainer(Hybrid<>{.cut = 1, .sharding = sharding}, world, layers,
                                           LinearLoss{}, Sgd{.lr = 1},
                                           {.gradients = {.clip_norm = 6.5}});
      trainer.parameters().set("0.weight", input);
      trainer.parameters().set("1.weight", Tensor<double>({2, 1}, {0, 3}));
      CHECK(!trainer.gradient_norm());
      trainer.step(Batch{input, target});
      CHECK(trainer.gradient_norm() == 13);
      CHECK(relative_error(all_weights(trainer), std::array{-5.0, -1.5, 1.0}) < 1e-6);
    });
  }
}

TEST_CASE("top-k counts over split classes, with ties and NaN") {
  const Tensor<double> identity({4, 4}, {1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1});
  const ArrayDataset data{
      Tensor<double>({5, 4}, {1, 2, 3, 4, 1, 2, 3, 4, 1, 2, 3, 4, 7, 7, 7, 7, 9, 0, 0, NAN}),
      Tensor<int>({5}, {3, 2, 1, 1, 0})};
  for (int workers = 1; workers <= 5; ++workers) {
    launch({.workers = workers}, [&](Group& world) {
      Trainer<Cpu<double>> trainer(ModelParallel<>{}, world,
                                   Layers(Sequential{Input{4}, Linear{4, false}}),
                                   SoftmaxCrossEntropy{}, Sgd{}, {.top_k = 2});
      trainer.parameters().set("0.weight", identity);
      const Metrics metrics = trainer.evaluate(data);
      CHECK(metrics.accuracy() == 0.2);
      CHECK(metrics.top_k_accuracy() == 0.6);
    });
  }
}

TEST_CASE("a plan that cannot apply is refused with the layer and the reason") {
  struct AllByInputs : DataParallel<> {
    static Arrangement arrange(std::span<const LayerInfo> layers) {
      return {std::vector(layers.size(), Placement::by_inputs)};
    }
  };
  const Layers layers(Sequential{Input{2, 3, 3}, Conv2d{2, 1}, Scale{}, Flatten{}, Linear{3}});
  launch({.workers = 3}, [&](Group& world) {
    const auto refuses = [&](const AnyPlan& plan, std::initializer_list<std::string_view> words,
                             const GradientOptions& gradients = {}) {
      check_throws<Error>(
          [&] {
            Trainer<Cpu<double>>(plan, world, layers, SoftmaxCrossEntropy{}, Sgd{},
                                 {.gradients = gradients});
          },
          words);
    };
    refuses(ModelParallel<>{}, {"layer 1 (Scale) cannot be split", "only by samples"});
    refuses(Hybrid<>{.cut = 1}, {"layer 1 (Scale) cannot be split"});
    refuses(AllByInputs{}, {"layer 0 (Conv2d) cannot be split by inputs", "no sum"});
    refuses(Hybrid<>{.cut = 5}, {"from 0 to 4", "not 5"});
    refuses(Hybrid<>{.group_size = 2}, {"groups of 2 do not divide 3"});
    refuses(Hybrid<>{.group_size = -1}, {"groups of -1"});
    refuses(Hybrid<>{.variable_batch = VariableBatch{}}, {"take_turns"});
    refuses(Hybrid<>{{}, Scheme::slices, VariableBatch{}, 4}, {"needs a layer that is split"});
    refuses(Hybrid<>{{}, Scheme::slices, VariableBatch{NAN}}, {"lr_factor"});
    refuses(DataParallel<ButterflyMixing>{.sharding = Sharding::state}, {"sharding"});
    refuses(DataParallel<ButterflyMixing>{}, {"clipping"}, {.clip_norm = 1});
    refuses(DataParallel<>{}, {"clip_norm"}, {.clip_norm = 0});
    refuses(DataParallel<>{}, {"micro_batches"}, {.micro_batches = 0});
  });
}

}  // namespace test_of_plan_one_weird_trick
