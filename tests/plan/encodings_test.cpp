#include <bit>
#include <limits>

#include "support/draw_meshes.hpp"

namespace test_of_plan_encodings {

using namespace dlpar;
using namespace dlpar::test;
using detail::Encoding;

std::vector<float> round_trip(Encoding how, std::vector<float> values) {
  const auto backend = detail::make_backend<Cpu<float>>({}, 0);
  const detail::Memory bytes =
      backend->allocate(detail::encoded_bytes(how, std::ssize(values)), {});
  backend->encode(how, Buffer::of(values), bytes.buffer);
  std::fill(values.begin(), values.end(), -7.0F);
  backend->decode(how, bytes.buffer, Buffer::of(values));
  return values;
}

struct Step {
  Index bytes;
  std::string program;
  std::vector<double> change;
};

Step take_a_step(const Layers& layers, Index batch, const MemoryOptions& memory = {}) {
  Step step{};
  on_one_worker([&](Group& world) {
    auto trainer = Run{.layers = layers, .memory = memory}.make(world, DataParallel<>{});
    const std::vector<double> before = all_weights(trainer);
    trainer.step(random_samples(layers, batch));
    step = {trainer.memory_bytes(), trainer.program(batch), all_weights(trainer)};
    for (std::size_t i = 0; i < before.size(); ++i) step.change[i] -= before[i];
  });
  return step;
}

TEST_CASE("signs of any number of values come back, and NaN passes") {
  for (Index count = 1; count < 600; count += 1 + count / 30) {
    std::vector<float> values(count);
    std::vector<float> passes(count);
    for (Index i = 0; i < count; ++i) {
      const Index kind = Random(count).below(3, i);
      values[i] = kind == 0 ? 0 : kind == 1 ? 1e-30F : std::numeric_limits<float>::quiet_NaN();
      passes[i] = kind == 0 ? 0 : 1;
    }
    REQUIRE(round_trip(Encoding::signs, values) == passes);
  }
}

TEST_CASE("bfloat16 rounds to the nearest, ties to even, and keeps what is not finite") {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  CHECK(round_trip(Encoding::bfloat16, {257, 259, 257.5F, -259, 0, -infinity}) ==
        std::vector<float>{256, 260, 258, -260, 0, -infinity});
  for (const std::uint32_t bits : {0x7f800001U, 0xffffffffU})
    CHECK(std::isnan(round_trip(Encoding::bfloat16, {std::bit_cast<float>(bits)})[0]));
}

TEST_CASE("a ReLU that nothing else reads waits as bits, and that changes no gradient") {
  constexpr auto net =
      Sequential{Input{64, 5, 5}, Conv2d{7, 3}, ReLU{}, AvgPool2d{2}, Flatten{}, Linear{3}};
  CHECK(take_a_step(Layers(net), 3).program.find("decode signs") != std::string::npos);
  CHECK(check_gradients(net));
  // Recomputation keeps the outputs themselves.
  const Layers marked(Sequential{Input{64, 5, 5}, Recomputed{Conv2d{7, 3}}, ReLU{}, AvgPool2d{2},
                                 Flatten{}, Linear{3}});
  CHECK(take_a_step(marked, 3).program.find("signs") == std::string::npos);
  CHECK(take_a_step(marked, 3).change == take_a_step(Layers(net), 3).change);
}

TEST_CASE("a pool's winners are right on either side of what a byte holds") {
  for (const Index width : {127, 128, 300}) {
    const MaxPool2d pool{{1, width}};
    CHECK(check_layer(pool, {19, 1, width}));
    CHECK(check_gradients(Sequential{Input{1, 1, width}, Conv2d{19, 1}, ReLU{}, pool}));
  }
}

TEST_CASE("activations in bfloat16 take less memory, and give nearly the same step") {
  // Its tokens are past the integers that bfloat16 has.
  constexpr auto gpt = Sequential{
      Input{32},
      models::Gpt2{.vocabulary = 300, .positions = 32, .width = 32, .layers = 8, .heads = 2}};
  constexpr auto resnet = Sequential{
      Input{3, 16, 16}, models::ResNetStage{.blocks = 6, .width = 16}, GlobalAvgPool{}, Linear{5}};
  for (const Layers& layers : {Layers(gpt), Layers(resnet)}) {
    const Step exact = take_a_step(layers, 16);
    const Step lossy = take_a_step(layers, 16, {.lossy_bfloat16 = true});
    CHECK(lossy.bytes < exact.bytes * 7 / 10);
    CHECK(relative_error(lossy.change, exact.change) > 0);
    CHECK(relative_error(lossy.change, exact.change) < 0.1);
  }
}

TEST_CASE("property: activations in bfloat16 stay near one worker's under any plan") {
  for (Index seed = -24; seed < 24; ++seed) {
    INFO("seed ", seed);
    auto [run, ranks, plan] = draw_mesh_run<Cpu<double>>(seed, 6);
    run.memory.lossy_bfloat16 = true;
    run.optimizer = Optimizer::sgd;
    run.batch = run.samples;
    CHECK(relative_error(run.on(ranks, plan).weights, run.alone().weights) < 0.01);
  }
}

}  // namespace test_of_plan_encodings
