// Built with -O2 -ffast-math, under which compilers assume that no number is infinite or NaN, and
// the processor takes subnormal numbers for zero.

#include <doctest/doctest.h>

#include <bit>
#include <cstdint>
#include <cstring>

#include <dlpar/core/number_text.hpp>
#include <dlpar/dlpar.hpp>
#include <dlpar/io.hpp>

#include "support/temporary_folder.hpp"

using namespace dlpar;

namespace {

float from_bits(std::uint32_t bits) {
  const volatile std::uint32_t hidden = bits;
  return std::bit_cast<float>(std::uint32_t{hidden});
}

constexpr std::uint32_t inf_bits = 0x7F80'0000;
constexpr std::uint32_t nan_bits = 0x7FC0'0000;
constexpr std::uint32_t sign = 0x8000'0000;

template <class Network>
auto classifier(Group& world, const Network& net, double lr = 0.1) {
  return make_trainer<DataParallel<>, Cpu<float>>(world, net, SoftmaxCrossEntropy{}, Sgd{.lr = lr});
}

ArrayDataset<float, Index> samples(const Shape& input, float one_cell = 0) {
  auto inputs = Tensor<float>::uniform(input.batched(8), Random(1));
  inputs.data()[1] = one_cell;
  return {inputs, Tensor<Index>({8})};
}

void alone(FunctionRef<void(Group&)> work) {
  launch({.workers = 1, .across_processes = false}, work);
}

constexpr auto mlp = Sequential{Input{4}, Linear{20}, ReLU{}, Linear{3}};

}  // namespace

TEST_CASE("infinity and NaN are told from numbers") {
  CHECK(detail::is_finite(from_bits(inf_bits - 1)));
  CHECK_FALSE(detail::is_finite(from_bits(inf_bits - 1) * from_bits(inf_bits - 1)));
  CHECK_FALSE(detail::is_finite(from_bits(sign | inf_bits)));
  CHECK_FALSE(detail::is_finite(detail::infinite<double>()));
  CHECK_FALSE(detail::is_nan(from_bits(inf_bits)));
  CHECK(detail::is_nan(from_bits(nan_bits)));
  CHECK(detail::is_nan(from_bits(sign | nan_bits)));
  CHECK(detail::is_nan(detail::not_a_number<float>()));
}

TEST_CASE("subnormal numbers of 16 bits keep their values") {
  const test::TemporaryFolder folder;
  const auto bits_of = [&](const std::string& dtype, std::uint16_t stored) {
    const std::string header =
        R"({"x":{"dtype":")" + dtype + R"(","shape":[1],"data_offsets":[0,2]}})";
    std::string bytes = static_cast<char>(header.size()) + std::string(7, '\0') + header;
    bytes += {static_cast<char>(stored & 0xFF), static_cast<char>(stored >> 8)};
    return std::bit_cast<std::uint32_t>(
        io::Safetensors(folder.write("x", bytes)).read<float>("x")(0));
  };
  CHECK(bits_of("F16", 0x0001) == std::bit_cast<std::uint32_t>(0x1p-24F));
  CHECK(bits_of("F16", 0x83FF) == std::bit_cast<std::uint32_t>(-1023 * 0x1p-24F));
  CHECK(bits_of("F16", 0x0400) == std::bit_cast<std::uint32_t>(0x1p-14F));
  CHECK(bits_of("F16", 0xFC00) == (sign | inf_bits));
  CHECK(bits_of("F16", 0x7E00) == nan_bits);
  CHECK(bits_of("BF16", 0x0001) == 0x1'0000);
}

TEST_CASE("a number beyond the range of double is not read as infinity") {
  CHECK_FALSE(detail::parse_number<double>("1e999").has_value());
}

TEST_CASE("a run that diverges throws, and nothing that it answers counts as right") {
  alone([](Group& world) {
    auto trainer = classifier(world, mlp, 1e30);
    CHECK_THROWS_AS(trainer.fit(samples({4}), {.epochs = 20}), DivergenceError);
    CHECK(trainer.evaluate(samples({4})).accuracy() == 0);
  });
}

TEST_CASE("NaN in the data reaches the loss through every layer that compares") {
  alone([](Group& world) {
    int number = 0;
    const auto check = [&](const auto& net) {
      ++number;
      for (const std::uint32_t bits : {nan_bits, sign | nan_bits}) {
        INFO("network ", number, ", bits ", bits);
        const auto data = samples(net.input_shape(), from_bits(bits));
        CHECK_THROWS_AS(classifier(world, net).fit(data, {}), DivergenceError);
      }
    };
    check(mlp);
    check(Sequential{Input{40}, ReLU{}});
    check(Sequential{Input{40}, BatchNorm{}, ReLU{}});
    check(Sequential{Input{40}, Residual{Identity{}}, ReLU{}});
    check(Sequential{Input{17, 2, 2}, MaxPool2d{2}, Flatten{}});
    check(Sequential{Input{1, 4, 4}, Conv2d{17, 3}, ReLU{}, MaxPool2d{2}, Flatten{}});
    check(Sequential{Input{40}, LayerNorm{}});
  });
}

TEST_CASE("a BatchNorm without a ReLU keeps its negative outputs") {
  alone([](Group& world) {
    const Tensor<float> inputs({1, 2}, {-1, 1});
    CHECK(classifier(world, Sequential{Input{2}, BatchNorm{}}).predict(inputs)(0, 0) < -0.9F);
  });
}

TEST_CASE("a variance that overflows is an error") {
  alone([](Group& world) {
    auto trainer = classifier(world, Sequential{Input{4}, BatchNorm{}, ReLU{}, Linear{3}});
    CHECK_THROWS_AS(trainer.fit(samples({4}, 1e20F), {}), DivergenceError);
  });
}

TEST_CASE("a gradient whose square overflows is clipped") {
  alone([](Group& world) {
    auto trainer = make_trainer<DataParallel<>, Cpu<float>>(world, mlp, SoftmaxCrossEntropy{},
                                                            Sgd{}, {.gradients = {.clip_norm = 1}});
    trainer.step(ArrayDataset{Tensor<float>({2, 4}, {1e25F, 0, 0, 0, 1e25F, 0, 0, 0}),
                              Tensor<Index>({2}, {0, 1})});
    CHECK(detail::is_finite(*trainer.gradient_norm()));
    CHECK(*trainer.gradient_norm() > 1e20);
  });
}

TEST_CASE("settings that are not finite are refused") {
  CHECK_THROWS_AS(Sgd{.lr = from_bits(nan_bits)}.validate(), Error);
  CHECK_THROWS_AS(Sgd{.lr = from_bits(inf_bits)}.validate(), Error);
  CHECK_THROWS_AS(scale_linearly(Sgd{}, from_bits(inf_bits)), Error);
}

TEST_CASE("save_weights refuses NaN, and keeps the old file") {
  const test::TemporaryFolder folder;
  const auto path = folder.path() / "model.safetensors";
  alone([&](Group& world) {
    auto trainer = classifier(world, mlp);
    io::save_weights(trainer, path);
    const Tensor<float> good = trainer.parameters().get("0.weight");
    trainer.step(samples({4}, from_bits(nan_bits)));
    CHECK_THROWS_AS(io::save_weights(trainer, path), Error);
    io::load_weights(trainer, path);
    const Tensor<float> kept = trainer.parameters().get("0.weight");
    CHECK(std::memcmp(kept.data(), good.data(), good.size() * sizeof(float)) == 0);
  });
}
