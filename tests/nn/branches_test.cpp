// Compares with values that fixtures/make_branches.py computed; and what such networks refuse.

#include <doctest/doctest.h>

#include <dlpar/io.hpp>

#include "support/draw_branches.hpp"

namespace test_of_nn_branches {

using namespace dlpar;
using namespace dlpar::test;

template <class T = double>
Tensor<T> pytorch(const std::string& name) {
  static const io::Safetensors file(DLPAR_FIXTURES "/branch_values.safetensors");
  return file.read<T>(name);
}

template <class T, class Target>
void check_training(const std::string& name, Trainer<Cpu<T>, Target> trainer, double in_loss = 1) {
  const auto check = [&](const auto& actual, const std::string& what) {
    INFO(name, " ", what);
    CHECK(relative_error(actual, pytorch(name + '/' + what)) <
          (std::same_as<T, float> ? 2e-5 : 1e-12));
  };
  const auto check_weights = [&](const std::string& when) {
    for (const ParameterInfo& info : trainer.parameters().list())
      check(trainer.parameters().get(info.name), when + info.name);
  };
  for (const ParameterInfo& info : trainer.parameters().list())
    trainer.parameters().set(info.name, pytorch<T>(name + "/before/" + info.name));
  const auto inputs = pytorch<T>(name + "/inputs");
  const auto reals = pytorch(name + "/targets");
  const Tensor<Target> targets(reals.view());
  const Batch batch{inputs, targets};

  check(trainer.predict(inputs), "outputs");
  std::vector<double> losses(2);
  for (double& loss : losses) loss = in_loss * trainer.step(batch).loss();
  check(losses, "losses");
  check(trainer.input_gradient(batch, Mode::inference), "inference/dx");
  check(trainer.input_gradient(batch, Mode::training), "training/dx");
  check(trainer.forward(inputs), "forward");
  trainer.with_average([&] { check_weights("average/"); });
  check_weights("after/");
}

struct Towers {
  template <class W>
  constexpr Node wire(const W& w, const Node& /*packed*/) const {
    const Shared tower{"tower", Sequential{Conv2d{3, 2}, BatchNorm{}, Tanh{}}};
    const Node left = w.add(tower, w.input("left"));
    const Node right = w.add(tower, w.input("right"));
    const Node gated =
        w.multiply(w.multiply(left, right), w.add("gate", Linear{3}, w.input("extra")));
    return w.sum(gated, w.add("spot", Conv2d{1, 1}, left));
  }
};

// clang-format off
constexpr auto decoder = Sequential{Input{2, 2, 3},
    ConvTranspose2d{4, {3, 2}, {2, 3}, {1, 0}, {1, 2}, {1, 2}, 2}, GroupNorm{2}, LeakyReLU{0.2},
    Slice{1, -3, -1}, Upsample{{1, 2}}, Upsample{.mode = UpsampleMode::bilinear, .size = {7, 5}},
    ConvTranspose2d{.channels = 5, .kernel = 2, .bias = false},
    Upsample{.mode = UpsampleMode::bilinear, .align_corners = true, .size = {3, 17}},
    Upsample{.size = {5, 6}}, Slice{-3}};
constexpr auto signal = Sequential{Input{2, 9},
    Conv1d{4, 3, 2, 1, 2, 2}, BatchNorm{}, ReLU{}, ConvTranspose1d{3, 4, 2, 1, 1}, Transpose{},
    Reshape{3, -1, 1}, Elementwise{Softsign{}, SlopeOfSoftsign{}}, Flatten{}, Linear{6}, GroupNorm{2}};
constexpr auto flat = Sequential{Input{5}, Linear{3}};
constexpr auto towers = Sequential{Inputs{{"left", {1, 3, 4}}, {"extra", {2}}, {"right", {1, 3, 4}}},
    Named{"", Towers{}},
    Outputs{Named{"mask", Conv2d{3, 1}}, Named{"size", Sequential{Flatten{}, Linear{2}}}}};
// clang-format on
static_assert(towers.parameter_count() == 21 + 9 + 4 + 12 + 38);

auto tower_losses() {
  return Losses{LossOn{"mask", SoftmaxCrossEntropy{.weight = {0.5, 2, 1.25}}, 0.5},
                LossOn{"size", HuberLoss{0.3}}, LossOn{"size", L1Loss{}, 2}};
}

TEST_CASE_TEMPLATE("decoders, signals, shared towers and their losses follow PyTorch", T, float,
                   double) {
  for (const int workers : {1, 3}) {
    launch({.workers = workers}, [&](Group& world) {
      const auto make = [&](const auto& net, const auto& loss,
                            const ParameterOptions& parameters = {}) {
        return make_trainer<ModelParallel<>, Cpu<T>>(
            world, net, loss, WithAverage{Sgd{0.1, 0.9}, 0.75}, {.parameters = parameters});
      };
      check_training("decoder", make(decoder, SoftmaxCrossEntropy{0.1, 255, {0.5, 2, 1.25}}));
      check_training("signal", make(signal, BCEWithLogitsLoss{{1, 2, 3, 4, 5, 6}}));
      check_training("flat", make(flat, SoftmaxCrossEntropy{0, 1, {0.5, 2, 1.25}}));
      check_training("given", make(flat, OutputGradient{}), 4);
      check_training("towers", make(towers, tower_losses(), {.lr_factors = {{"tower", 0.25}}}));
    });
  }
}

TEST_CASE("differences confirm the gradients of networks with several inputs") {
  CHECK(check_gradients(towers));
  for (const Index seed : {1, 2}) {
    const DrawnBranches drawn{seed, {}};
    const GradientCheck result =
        check_gradients(Sequential{Input(drawn.inputs().shape()), drawn}, {.probes = 2});
    CHECK_MESSAGE(result.passed, result.worst);
  }
}

TEST_CASE("data is matched to inputs and outputs by name") {
  const auto left = Tensor<double>::uniform({6, 1, 3, 4}, Random(1));
  const auto right = Tensor<float>::uniform({6, 3, 4}, Random(2));
  const auto two = Tensor<double>::uniform({6, 2}, Random(3));
  Tensor<std::uint8_t> mask({6, 2, 3});
  mask(1, 1, 1) = 2;
  const NamedBatch ordered{{{"left", left}, {"extra", two}, {"right", right}},
                           {{"mask", mask}, {"size", two}}};
  const NamedBatch shuffled{
      {{"right", InputBatch{right}}, {"spare", two}, {"left", left}, {"extra", two}},
      {{"size", two}, {"mask", mask}}};
  launch({.workers = 2}, [&](Group& world) {
    auto trainer = make_trainer<Hybrid<>, Cpu<double>>(world, towers, tower_losses(), Sgd{});
    trainer.fit(split(shuffled, 0.3).train, {.batch = 4});
    CHECK(trainer.predict(shuffled) == trainer.predict(ordered));
    const Tensor<double> sizes = trainer.predict(shuffled, {.output = "size"});
    CHECK(sizes.shape() == Shape{6, 2});
    CHECK(sizes(5, 1) == trainer.predict(ordered)(5, 19));
    CHECK(trainer.input_gradient(shuffled, Mode::inference, "extra")(4, 1) ==
          trainer.input_gradient(ordered, Mode::inference)(4, 13));

    // The weighted mean is over the whole dataset, whatever its batches are.
    const double whole = trainer.evaluate(shuffled, {6, "mask"}).loss();
    CHECK(trainer.evaluate(shuffled, {1, "mask"}).loss() == doctest::Approx(whole).epsilon(1e-12));
    CHECK(trainer.evaluate(shuffled).loss() >
          0.5 * whole + trainer.evaluate(shuffled, {.output = "size"}).loss());

    check_throws<Error>([&] { trainer.predict(NamedBatch{{{"left", left}, {"extra", two}}}); },
                        {"\"right\""});
    check_throws<Error>(
        [&] { trainer.predict(NamedBatch{{{"left", left}, {"extra", left}, {"right", left}}}); },
        {"\"extra\" [2]", "[1, 3, 4]"});
    check_throws<Error>([&] { trainer.predict(ordered, {.output = "sizes"}); },
                        {"\"sizes\"", "\"mask\""});
    check_throws<Error>([&] { trainer.confusion(ordered); }, {"name one output"});
    check_throws<Error>([&] { trainer.confusion(ordered, {.output = "size"}); }, {"class numbers"});
    const auto halves = Tensor<double>::uniform({6, 2, 3}, Random(4));
    check_throws<Error>(
        [&] {
          trainer.step(NamedBatch{{{"left", left}, {"extra", two}, {"right", right}},
                                  {{"mask", halves}, {"size", two}}});
        },
        {"sample 0", "\"mask\"", "not a class number"});
    CHECK(trainer.steps() == 1);
  });
  const Tensor<double> few({5, 2});
  check_throws<ShapeError>([&] { NamedBatch{{{"a", two}}, {{"b", few}}}; },
                           {"\"b\" has 5 samples"});
}

TEST_CASE("ignored labels do not count against one output's accuracy") {
  const Sequential net{Input{2}, Outputs{Named{"kind", Dropout{}}, Named{"other", Dropout{}}}};
  const Tensor<double> logits({3, 2}, {1, 0, 0, 1, 0, 1});
  const Tensor<Index> labels({3}, {0, -1, 1});
  const SoftmaxCrossEntropy partly{.ignore_index = -1, .weight = {1, 3}};
  launch({.workers = 2}, [&](Group& world) {
    auto trainer = make_trainer<DataParallel<>, Cpu<double>>(
        world, net, Losses{LossOn{"other", L1Loss{}}, LossOn{"kind", partly, 0.5}}, Sgd{});
    const NamedBatch data{{{"x", logits}}, {{"kind", labels}, {"other", logits}}};
    const Metrics kind = trainer.evaluate(data, {2, "kind"});
    CHECK(kind.samples == 2);
    CHECK(kind.accuracy() == 1);
    CHECK(kind.loss() == doctest::Approx(std::log1p(std::exp(-1.0))));

    const Sequential one{Input{2}, Outputs{Named{"kind", Dropout{}}}};
    CHECK(make_trainer<DataParallel<>, Cpu<double>>(world, one, partly, Sgd{})
              .evaluate(data)
              .loss() == doctest::Approx(kind.loss()));
  });
}

struct WordsAndSegments {
  std::optional<Index> padding_idx;

  template <class W>
  Node wire(const W& w, const Node& /*packed*/) const {
    const Node segments = w.add("segment", Embedding{2, 3}, w.input("segments"));
    const Node words = w.add("word", Embedding{5, 3, 1, padding_idx}, w.input("words"));
    return w.add(MeanOverTokens{0}, w.sum(segments, words));
  }
};

TEST_CASE("padding is found among the tokens whose embedding has a padding_idx") {
  const Inputs inputs{{"segments", {2}}, {"words", {2}}};
  check_throws<ShapeError>([&] { Sequential{inputs, WordsAndSegments{}}; }, {"give a padding_idx"});
  on_one_worker([&](Group& world) {
    auto trainer = make_trainer<DataParallel<>, Cpu<double>>(
        world, Sequential{inputs, WordsAndSegments{0}}, L1Loss{}, Sgd{});
    const auto mean = [&](const Tensor<double>& sample) { return trainer.predict(sample); };
    CHECK(mean(Tensor<double>({1, 4}, {0, 1, 3, 0})) == mean(Tensor<double>({1, 4}, {0, 0, 3, 3})));
  });
}

/// Doubles its input.
struct Noisy : Scale {
  static constexpr bool acts_only_in_training = true;
  static std::vector<ParameterSpec> parameters(const Shape& /*input*/) {
    return {{.name = "factor", .shape = {1}, .initial = 2}};
  }
};

TEST_CASE("the input's gradient in inference leaves out a user's layer for training") {
  const Tensor<double> one({1, 1}, {1});
  on_one_worker([&](Group& world) {
    auto trainer = make_trainer<DataParallel<>, Cpu<double>>(world, Sequential{Input{1}, Noisy{}},
                                                             OutputGradient{}, Sgd{});
    CHECK(trainer.input_gradient(Batch{one, one}, Mode::training)(0, 0) == 2);
    CHECK(trainer.input_gradient(Batch{one, one}, Mode::inference)(0, 0) == 1);
  });
}

TEST_CASE("mistakes in networks with branches are named") {
  const auto refuses = [](const auto& make, std::string_view words) {
    check_throws<Error>([&] { make().summary(); }, {words});
  };
  refuses([] { return Sequential{Inputs{{"a", {2}}, {"a", {3}}}, ReLU{}}; }, "more than one input");
  refuses([] { return Sequential{Inputs{{"a", {2}}, {"b", {3}}}, From{"c"}}; },
          "no input is called \"c\"");
  refuses([] { return Sequential{Input{2}, Shared{"s", Linear{3}}, Shared{"s", Linear{3}}}; },
          "[3, 2] in one place and [3, 3]");
  refuses([] { return Sequential{Input{2}, Named{"s", Linear{2}}, Named{"s", Linear{2}}}; },
          "use Shared");
  refuses([] { return Sequential{Input{6}, Reshape{4, -1}}; }, "6 elements cannot become 4x-1");
  refuses([] { return Sequential{Input{6}, Slice{4, 2}}; }, "nothing lies between");
  refuses([] { return Sequential{Input{6}, Product{Linear{2}, Linear{3}}}; },
          "the other branch gives [3]");
  refuses([] { return Sequential{Input{6}, Embedding{9, 4}, Conv1d{2, 3}}; },
          "put Transpose{} before it");
  refuses([] { return Sequential{Input{6, 2, 2}, GroupNorm{4}}; }, "groups must divide");
  on_one_worker([&](Group& world) {
    const auto make = [&](const auto& net, const auto& loss) {
      return make_trainer<DataParallel<>, Cpu<double>>(world, net, loss, Sgd{});
    };
    check_throws<Error>([&] { make(towers, L1Loss{}); }, {"Losses{LossOn"});
    check_throws<Error>([&] { make(flat, SoftmaxCrossEntropy{.weight = {1, 2}}); },
                        {"2 numbers", "3 classes"});
    const Tensor<double> x({1, 5});
    const Tensor<double> unscaled({1, 3}, {0, 255, 0});
    check_throws<Error>([&] { make(flat, BCEWithLogitsLoss{}).step(Batch{x, unscaled}); },
                        {"255", "from 0 to 1"});
    check_throws<Error>([&] { make(flat, L1Loss{}).with_average([] {}); }, {"WithAverage"});
    const Tensor<Index> labels({1, 5});
    check_throws<Error>(
        [&] {
          make(Sequential{Input{5}, Embedding{3, 2}}, SoftmaxCrossEntropy{})
              .input_gradient(Batch{x, labels}, Mode::training);
        },
        {"whole numbers"});
  });
}

}  // namespace test_of_nn_branches
