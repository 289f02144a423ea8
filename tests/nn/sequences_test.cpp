// The layers for sequences, and the loss for each token.

#include "support/draw_sequences.hpp"
#include "support/sequence_values.hpp"

namespace test_of_nn_sequences {

using namespace dlpar;
using namespace dlpar::test;

static_assert(Sequential{Input{1024}, models::Gpt2{}}.parameter_count() == 124'439'808);
static_assert(Sequential{Input{16}, models::Llama{}}.parameter_count() == 134'515'008);
static_assert(Sequential{Input{3, 224, 224}, models::Vit{}}.parameter_count() == 86'567'656);

TEST_CASE_TEMPLATE("recurrent layers and attention pass over padding as PyTorch's do", T, float,
                   double) {
  const auto check = [](const std::string& name, const auto& net, const auto& loss) {
    on_one_worker([&](Group& world) {
      auto trainer = make_trainer<DataParallel<>, Cpu<T>>(world, net, loss, sgd_of_sequence_values);
      for (const ParameterInfo& info : trainer.parameters().list())
        trainer.parameters().set(info.name, sequence_value<T>(name + '/' + info.name));
      check_three_steps(name, trainer, std::same_as<T, float> ? 1e-5 : 1e-12);
    });
  };
  constexpr Embedding embedding{.vocabulary = 7, .features = 4, .padding_idx = 0};
  check("lstm",
        Sequential{Input{6}, embedding,
                   Lstm{.features = 5, .layers = 2, .bidirectional = true, .padding_token = 0},
                   Linear{3}},
        SoftmaxCrossEntropy{});
  check("gru",
        Sequential{Input{6}, embedding,
                   Gru{.features = 5, .layers = 2, .bidirectional = true, .padding_token = 0},
                   Linear{3}},
        SoftmaxCrossEntropy{});
  check("encoder",
        Sequential{Input{6}, Embedding{7, 4}, RMSNorm{},
                   Attention{.heads = 4, .key_heads = 2, .head_size = 3, .padding_token = 0},
                   MeanOverTokens{0}, Linear{3}},
        SoftmaxCrossEntropy{});
}

TEST_CASE("each layer for sequences has the gradient of its forward pass") {
  const auto check = [](const auto& layer, const Shape& input) {
    const GradientCheck result = check_layer(layer, input, {.probes = 12});
    CHECK_MESSAGE(result.passed, result.worst);
  };
  check(Attention{.heads = 4,
                  .key_heads = 2,
                  .head_size = 4,
                  .causal = true,
                  .rotary = Rotary{9},
                  .dropout = 0.3,
                  .deviation = 1},
        {5, 3});
  check(Sequential{PositionEmbedding{7}, RMSNorm{}, Mlp{5, Activation::tanh_gelu, true, true, 1},
                   LastToken{}},
        {5, 3});
  check(Sequential{Lstm{3, 2, true, 0.3}, Gru{2, 1, true}, FirstToken{}}, {4, 2});
  check(Sequential{FlattenPixels{}, ClassToken{}, MeanOverTokens{}}, {3, 2, 2});
  check(Sequential{Named{"e", Embedding{5, 3}}, TiedLinear{5, "e.weight", true}, Tanh{}, Linear{3},
                   TiedLinear{5, "e.weight"}},
        {4});
  const GradientCheck across_tiles =
      check_gradients(long_transformer, {.batch = 1, .probes = 1, .tolerance = 1e-5});
  CHECK_MESSAGE(across_tiles.passed, across_tiles.worst);
}

TEST_CASE_TEMPLATE("attention over several tiles matches the definition", T, float, double) {
  constexpr Index tokens = 300;
  constexpr Index width = 20;
  const auto exact = Tensor<double>::uniform({1, tokens, width}, Random(1));
  for (const bool causal : {false, true}) {
    // Each projection is a multiple of the identity, so that the scores differ widely.
    Tensor<double> expected(exact.shape());
    for (Index i = 0; i < tokens; ++i) {
      double sum = 0;
      for (Index j = 0; j < (causal ? i + 1 : tokens); ++j) {
        double score = 0;
        for (Index c = 0; c < width; ++c) score += 4 * exact(0, i, c) * exact(0, j, c);
        const double weight = std::exp(score / std::sqrt(double{width}));
        sum += weight;
        for (Index c = 0; c < width; ++c) expected(0, i, c) += 4 * weight * exact(0, j, c);
      }
      for (Index c = 0; c < width; ++c) expected(0, i, c) /= sum;
    }
    for (const Isa isa : supported_isas()) {
      on_one_worker([&](Group& world) {
        const auto net = Sequential{Input{tokens, width},
                                    Attention{.heads = 1, .causal = causal, .bias = false}};
        auto trainer = make_trainer<DataParallel<>, Cpu<T>>(world, net, SoftmaxCrossEntropy{},
                                                            Sgd{}, {.backend = {.isa = isa}});
        Tensor<T> twice({width, width});
        for (Index c = 0; c < width; ++c) twice(c, c) = 2;
        for (const ParameterInfo& info : trainer.parameters().list())
          trainer.parameters().set(info.name, twice);
        CHECK(relative_error(trainer.predict(Tensor<T>(exact.view())), expected) <
              (std::same_as<T, float> ? 2e-6 : 1e-13));
      });
    }
  }
}

TEST_CASE("attention's memory is linear in the context") {
  const auto arena_for = [](Index tokens) {
    Index bytes = 0;
    on_one_worker([&](Group& world) {
      const auto net = Sequential{Input{tokens}, Embedding{3, 8},
                                  Attention{.heads = 2, .causal = true, .dropout = 0.1}};
      const std::string program =
          make_trainer<DataParallel<>, Cpu<float>>(world, net, SoftmaxCrossEntropy{}, Sgd{})
              .program(1);
      bytes = std::stol(program.substr(program.find("arena ") + 6));
    });
    return bytes;
  };
  CHECK(arena_for(16384) < 8 * arena_for(2048));
}

TEST_CASE("the loss is the mean over the counted tokens of all workers and micro-batches") {
  constexpr auto net = Sequential{Input{3}, Embedding{2, 2}};
  const Tensor<double> tokens({2, 3}, {0, 0, 0, 1, 1, 1});
  const Tensor<Index> labels({2, 3}, {0, -100, -100, 0, 0, 0});
  for (const int workers : {1, 2}) {
    launch({.workers = workers}, [&](Group& world) {
      auto trainer = make_trainer<DataParallel<>, Cpu<double>>(
          world, net, SoftmaxCrossEntropy{}, Sgd{.lr = 1}, {.gradients = {3 - workers}});
      trainer.parameters().set("0.weight", Tensor<double>({2, 2}, {-40, 0, 40, 0}));
      const Metrics metrics = trainer.step(Batch{tokens, labels});
      CHECK(metrics.samples == 4);
      CHECK(metrics.loss() == doctest::Approx(10));
      CHECK(metrics.accuracy() == 0.75);
      const Tensor<double> weights = trainer.parameters().get("0.weight");
      CHECK(weights(0, 0) == doctest::Approx(-39.75));

      const Tensor<Index> none({2, 3}, {-100, -100, -100, -100, -100, -100});
      CHECK(trainer.fit(Batch{tokens, none}, {}).last_step.samples == 0);
      CHECK(trainer.parameters().get("0.weight") == weights);
      const Tensor<Index> wrong({2, 3}, {0, 0, 0, 0, -1, 0});
      check_throws<Error>([&] { trainer.step(Batch{tokens, wrong}); },
                          {"sample 1", "label -1", "ignore_index, -100"});
    });
  }
}

TEST_CASE("a tied weight is one parameter, under either name") {
  constexpr auto net = Sequential{
      Input{3}, Named{"embed", Embedding{.vocabulary = 5, .features = 4, .padding_idx = 2}},
      Named{"mix", Linear{4, false}}, Named{"head", TiedLinear{5, "embed.weight"}}};
  static_assert(net.parameter_count() == 36);
  on_one_worker([&](Group& world) {
    const auto with = [&](std::vector<std::string> frozen) {
      return make_trainer<DataParallel<>, Cpu<double>>(world, net, SoftmaxCrossEntropy{}, Sgd{},
                                                       {.parameters = {std::move(frozen)}});
    };
    const auto trainer = with({"head"});
    REQUIRE(trainer.parameters().list().size() == 2);
    CHECK_FALSE(trainer.parameters().list()[0].trained);
    CHECK(with({"*", "!head"}).parameters().list()[0].trained);
    CHECK(trainer.parameters().get("head.weight") == trainer.parameters().get("embed.weight"));
    CHECK(trainer.parameters().get("embed.weight", Range{2, 3}) == Tensor<double>({1, 4}));
  });
}

TEST_CASE("a network of sequences that makes no sense is refused, with the cause") {
  const auto refuses = [](const Shape& input, const auto& body,
                          std::initializer_list<std::string_view> words) {
    check_throws<ShapeError>([&] { Sequential{Input{input}, Named{"", body}}.summary(); }, words);
  };
  refuses({4, 10}, Attention{.heads = 3}, {"3 heads do not divide 10"});
  refuses({4, 12}, Attention{.heads = 4, .key_heads = 3}, {"multiple", "key_heads"});
  refuses({4, 9}, Attention{.heads = 3, .rotary = Rotary{}}, {"q_proj", "even"});
  refuses({4, 6}, Attention{.heads = 3, .padding_token = 0}, {"padding_token", "[4, 6]"});
  refuses({4}, Lstm{3}, {"Lstm needs a sequence"});
  refuses({9}, models::Gpt2{.positions = 8}, {"embed_positions", "only 8 positions"});
  refuses({4}, Sequential{Embedding{5, 3}, TiedLinear{5, "embed.weight"}},
          {"embed.weight", "there is 0.weight"});
  refuses({4}, Sequential{Embedding{5, 3}, TiedLinear{6, "0.weight"}}, {"[6, 3]", "[5, 3]"});
  check_throws<ShapeError>([] { IndependentLogistic::target_shape({4, 5}); },
                           {"SoftmaxCrossEntropy"});
  check_throws<ShapeError>([] { SoftmaxCrossEntropy{}.target_shape({2, 3, 4, 5}); },
                           {"a sequence or an image"});
}

/// Adds to each element its place along the axis that its setup counts.
template <TokenUse Use>
struct AddPlace {
  static constexpr std::string_view name = "AddPlace";
  static constexpr Divisible divisible = Divisible::channelwise;
  static constexpr TokenUse token_use() { return Use; }
  static constexpr Shape output_shape(const Shape& input) { return input; }

  struct Adding final : Stage<Cpu<double>> {
    explicit Adding(const StageSetup<Cpu<double>>& setup)
        : own(setup.outputs), run(Use == TokenUse::unknown ? setup.input[1] : 1) {}
    void forward(const Pass<Cpu<double>>& pass) override {
      for (Index i = 0; i < std::ssize(pass.input); ++i)
        pass.output[i] = pass.input[i] + static_cast<double>(own.begin + i / run % own.size()) / 8;
    }
    void backward(const Pass<Cpu<double>>& pass) override {
      std::copy(pass.output_gradient.begin(), pass.output_gradient.end(),
                pass.input_gradient.begin());
    }
    Range own;
    Index run;
  };

  std::unique_ptr<Stage<Cpu<double>>> make_stage(const StageSetup<Cpu<double>>& setup) const {
    return std::make_unique<Adding>(setup);
  }
};

TEST_CASE("a user's layer has sequences whole, unless it says how it uses tokens") {
  const Run run{Layers(
      Sequential{Input{3}, Embedding{6, 4}, Linear{7}, AddPlace<TokenUse::each_alone>{}, Linear{5},
                 AddPlace<TokenUse::each_alone>{}, AddPlace<TokenUse::unknown>{}, Linear{6}})};
  using enum Placement;
  CHECK(
      ModelParallel<>{}.arrange(run.layers.layers()).placements ==
      std::vector{by_inputs, by_outputs, by_outputs, by_inputs, by_tokens, by_samples, by_outputs});
  check_equal(run.on(3, ModelParallel<>{}), run.alone());
  const auto net =
      Sequential{Input{1, 2}, AddPlace<TokenUse::unknown>{}, AddPlace<TokenUse::each_alone>{}};
  on_one_worker([&](Group& world) {
    auto trainer = make_trainer<DataParallel<>, Cpu<double>>(world, net, MeanSquaredError{}, Sgd{});
    CHECK(trainer.predict(Tensor<double>({1, 1, 2})) == Tensor<double>({1, 1, 2}, {0, 0.125}));
  });
}

TEST_CASE("fit takes a number of steps in place of epochs") {
  const Run run{Layers(Sequential{Input{3}, Linear{2}})};
  on_one_worker([&](Group& world) {
    auto trainer = run.make(world, DataParallel<>{});
    const Progress done = trainer.fit(random_samples(run.layers, 5),
                                      {.batch = 2, .schedule = CosineDecay{}, .steps = 4});
    CHECK(done.step == 4);
    CHECK(done.epochs == 2);
    CHECK(done.samples == 7);
    CHECK(done.lr_factor == CosineDecay{}({3, 4}));
  });
}

}  // namespace test_of_nn_sequences
