#include "nn/hard_sums.hpp"

namespace test_of_nn_sums {

using namespace dlpar;
using namespace dlpar::test;

TEST_CASE("float layers stay exact on large images, large means and odd corners") {
  check_sums_of_layers<Cpu<float>>();
}

TEST_CASE("float losses stay exact over many outputs") { check_sums_of_losses<Cpu<float>>(); }

TEST_CASE("property: batch statistics match their definition, wherever the values lie") {
  for (Index seed = 0; seed < 24; ++seed) {
    INFO("seed ", seed);
    Draw draw(seed);
    const Index channels = draw.one_in(4) ? draw.between(500, 1100) : draw.between(1, 40);
    const Index samples = draw.between(2, 4);
    const Shape input{channels, draw.between(1, 3), draw.between(2, 12'000 / channels)};
    const auto mean = static_cast<float>(std::pow(10, draw.between(-1, 5)));
    const Pattern x = with_corner(draw.one_in(2) ? mean : -mean, channels, noise(mean, 1, seed));
    const Index count = samples * input.elements() / channels;
    std::vector<double> means(channels);
    std::vector<double> variances(channels);
    for (Index i = 0; i < count * channels; ++i) means[i % channels] += x(i);
    for (double& sum : means) sum /= static_cast<double>(count);
    for (Index i = 0; i < count * channels; ++i)
      variances[i % channels] +=
          std::pow(x(i) - means[i % channels], 2) / static_cast<double>(count - 1);

    const auto on = [&](int threads) {
      return run_layer<Cpu<float>>(BatchNorm{.momentum = 1}, input, samples, x, noise(0, 1),
                                   {threads});
    };
    const LayerResults results = on(1);
    CHECK(relative_error(results.parameters[2], means) < few_roundings);
    CHECK(relative_error(results.parameters[3], variances) < few_roundings);
    const LayerResults shared = on(3);
    CHECK(shared.input_gradient == results.input_gradient);
    CHECK(shared.parameters == results.parameters);
  }
}

TEST_CASE("a sum of the user's own goes on growing past 2^24") {
  Cpu<float> cpu;
  std::array<float, 1> sum{};
  const auto term = [](Index /*row*/, Index i) { return i == 0 ? 0x1p24F : 1.0F; };
  cpu.reduce_rows(1001, term, std::plus{}, 0.0F, sum);
  CHECK(sum[0] == 0x1p24F + 1000);
}

}  // namespace test_of_nn_sums
