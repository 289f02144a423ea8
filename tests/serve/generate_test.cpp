#include "support/run.hpp"

namespace test_of_serve_generate {

using namespace dlpar;
using namespace dlpar::test;

template <class Network>
Model<Cpu<double>> untrained(const Network& net) {
  std::optional<Model<Cpu<double>>> model;
  launch({.workers = 2}, [&](Group& world) {
    const auto trainer =
        make_trainer<ModelParallel<>, Cpu<double>>(world, net, SoftmaxCrossEntropy{}, Sgd{});
    const auto own = make_model(net, trainer);
    if (world.rank() == 1) model = own;
  });
  return *model;
}

/// By running the whole input again for each token.
Token likeliest_after(const Model<Cpu<double>>& model, std::span<const Token> tokens) {
  Tensor<double> input(model.input_shape().batched(1));
  std::copy(tokens.begin(), tokens.end(), input.begin());
  const Tensor<double> logits = model.predict(input);
  const Index width = model.output_shape()[1];
  const double* const last = logits.data() + (std::ssize(tokens) - 1) * width;
  return static_cast<Token>(std::max_element(last, last + width) - last);
}

// clang-format off
constexpr auto network_of(Index context) {
  return Sequential{Input{context}, Embedding{23, 8}, PositionEmbedding{.deviation = 1},
      TransformerBlock{.attention = {.heads = 4, .key_heads = 2, .causal = true, .rotary = Rotary{}, .padding_token = 0,
                                     .dropout = 0.5, .deviation = 1}, .dropout = 0.5},
      Residual{Lstm{.features = 8, .padding_token = 0}}, Residual{Gru{8}}, Linear{23}};
}
// clang-format on

TEST_CASE("keys, values and states that are kept give what the whole input gives") {
  const auto model = untrained(network_of(280));
  for (const Index length : {1, 270, 7}) {
    std::vector<Token> all(length);
    for (Index i = 0; i < length; ++i)
      all[i] = static_cast<Token>(Random(length).below(23, i) * (i % 4 == 2 ? 0 : 1));
    const std::vector<Token> made = generate(model, all, {.tokens = 6, .temperature = 0});
    REQUIRE(made.size() == 6);
    for (const Token token : made) {
      CHECK(token == likeliest_after(model, all));
      all.push_back(token);
    }
  }
}

TEST_CASE("a full context goes on from its later half") {
  const auto model = untrained(network_of(6));
  std::vector<Token> all{9, 9, 3, 1, 4, 1, 5, 2};
  const std::vector<Token> made = generate(model, all, {.tokens = 6, .temperature = 0});
  const std::array<std::size_t, 6> seen{6, 3, 4, 5, 6, 3};
  for (std::size_t i = 0; i < seen.size(); ++i) {
    CHECK(made.at(i) == likeliest_after(model, std::span(all).last(seen.at(i))));
    all.push_back(made[i]);
  }
}

TEST_CASE("tokens are drawn with their probabilities") {
  constexpr auto net = Sequential{Input{4}, Embedding{4, 4}};
  on_one_worker([&](Group& world) {
    auto trainer =
        make_trainer<DataParallel<>, Cpu<double>>(world, net, SoftmaxCrossEntropy{}, Sgd{});
    Tensor<double> logits({4, 4});
    for (Index i = 0; i < 16; ++i)
      logits.data()[i] = std::log(std::array{0.2, 0.4, 0.1, 0.3}.at(i % 4));
    trainer.parameters().set("0.weight", logits);
    const auto model = make_model(net, trainer);
    const std::vector<Token> prompt{0};
    const auto check = [&](GenerateOptions options, const std::array<double, 4>& expected) {
      options.tokens = 3000;
      std::array<double, 4> shares{};
      for (const Token token : generate(model, prompt, options)) shares.at(token) += 1.0 / 3000;
      CHECK(relative_error(shares, expected) < 0.06);
    };
    check({}, {0.2, 0.4, 0.1, 0.3});
    check({.temperature = 0.5}, {4.0 / 30, 16.0 / 30, 1.0 / 30, 9.0 / 30});
    check({.top_k = 2}, {0, 4.0 / 7, 0, 3.0 / 7});
    check({.top_p = 0.75}, {2.0 / 9, 4.0 / 9, 0, 3.0 / 9});

    CHECK(generate(model, prompt) == generate(model, prompt));
    CHECK(generate(model, prompt) != generate(model, prompt, {.seed = 1}));
    std::vector<Token> heard;
    const auto made = generate(
        model, prompt, {.stop = {2}, .on_token = [&](Token token) { heard.push_back(token); }});
    CHECK(made == heard);
    CHECK(std::find(made.begin(), made.end(), 2) + 1 == made.end());

    check_throws<Error>([&] { generate(model, {}); }, {"prompt"});
    check_throws<Error>([&] { generate(model, std::vector<Token>{4}); }, {"from 0 to 3, not 4"});
    check_throws<Error>([&] { generate(model, prompt, {.temperature = -1}); }, {"temperature"});
    check_throws<ShapeError>([&] { make_model(Sequential{Input{4}, Embedding{5, 4}}, trainer); },
                             {"0.weight is [4, 4]"});
    check_throws<Error>([&] { make_model(Sequential{Input{4}, Embedding{4, 4}, ReLU{}}, trainer); },
                        {"ReLU"});
  });
}

TEST_CASE("a network that looks ahead cannot generate") {
  const auto model = untrained(Sequential{Input{4}, Embedding{4, 4}, Attention{.heads = 2}});
  check_throws<Error>([&] { generate(model, std::vector<Token>{1}); },
                      {"Attention", "later tokens"});
}

}  // namespace test_of_serve_generate
