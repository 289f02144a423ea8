// Fused layers give what the same layers give one by one.

#include "support/run.hpp"

namespace test_of_plan_fusion {

using namespace dlpar;
using namespace dlpar::test;

/// The same layer, which offers no fusion.
template <Layer L>
struct Apart {
  static constexpr std::string_view name = L::name;
  L layer;

  Shape output_shape(const Shape& input) const { return layer.output_shape(input); }
  std::vector<ParameterSpec> parameters(const Shape& input) const {
    return detail::parameters_of(layer, input);
  }
  template <Backend B>
  std::unique_ptr<Stage<B>> make_stage(const StageSetup<B>& setup) const {
    return layer.make_stage(setup);
  }
};

/// Products, each with a few layers after it, and with shortcuts around some of that.
struct Drawn {
  Index seed;
  bool is_apart;

  template <class W>
  Node wire(const W& w, const Node& input) const {
    Draw draw(seed);
    Index number = 0;
    Node x = input;
    const auto add = [&]<Layer L>(const L& layer) {
      x = is_apart ? w.add(number++, Apart<L>{layer}, x) : w.add(number++, layer, x);
    };
    for (int block = 0; block < 4; ++block) {
      if (block == 3) add(GlobalAvgPool{});
      const Node shortcut = x;
      const Index width = draw.one_in(3) ? draw.between(2, 18) : x.shape[0];
      const Index kernel = draw.one_in(2) ? 1 : 3;
      if (block == 3) {
        add(Linear{width});
      } else if (!draw.one_in(5)) {
        add(Conv2d{width, kernel, 1, kernel / 2, 1,
                   width == x.shape[0] && draw.one_in(2) ? width : 1});
      }
      for (Index left = draw.between(1, 4); left > 0; --left) {
        const Index kind = draw.between(0, 10);
        // A large eps, since the variance of a few samples may be tiny and magnify their rounding.
        if (kind < 2) add(BatchNorm{2 * draw.between(0, 1), draw.one_in(5), 0.3, 0.1});
        if (kind == 2) add(LayerNorm{0.1});
        if (kind == 3) add(GELU{});
        if (kind == 4) add(Tanh{});
        if (kind == 5) add(Dropout{0.2});
        if (kind == 6) add(LayerScale{3});
        if (kind == 7) add(StochasticDepth{0.2});
        if (kind > 7 && x.shape == shortcut.shape)
          x = draw.one_in(2) ? w.sum(x, shortcut) : w.sum(shortcut, x);
        // Not of values that are zero but for rounding.
        if (kind < 3 && block < 3 && draw.one_in(2)) draw.one_in(2) ? add(ReLU{}) : add(ReLU6{});
      }
    }
    add(Linear{3});
    return x;
  }
};

Run run_of(Index seed, bool is_apart) {
  // Every other image is so large that layers take several turns on it.
  const Input input = seed % 2 == 0 ? Input{9, 47, 45} : Input{5, 7, 6};
  Run run{Layers(Sequential{input, Drawn{seed, is_apart}}), 6, 4};
  Draw draw(seed + 1000);
  for (const LayerInfo& layer : run.layers.layers()) {
    if (seed % 3 == 0 && !layer.parameters.empty() && draw.one_in(2))
      run.parameters.frozen.push_back(layer.path);
  }
  return run;
}

TEST_CASE("property: fusion changes no result, under any plan") {
  for (Index seed = 0; seed < 48; ++seed) {
    INFO("seed ", seed);
    const Outcome expected = run_of(seed, true).alone();
    const Run fused = run_of(seed, false);
    check_equal(fused.on(1, DataParallel<>{}), expected);
    check_equal(seed % 4 < 2 ? fused.on(3, ModelParallel<>{}) : fused.on(3, DataParallel<>{}),
                expected);
  }
}

TEST_CASE("fused layers give the same bits on any number of threads") {
  for (const Index seed : {2, 4, 8, 10}) {
    const auto weights_on = [&](int threads) {
      const auto net = Sequential{Input{9, 47, 45}, Drawn{seed, false}};
      std::vector<float> weights;
      on_one_worker([&](Group& world) {
        auto trainer = make_trainer<DataParallel<>, Cpu<float>>(world, net, SoftmaxCrossEntropy{},
                                                                AdamW{}, {.backend = {threads}});
        trainer.fit(random_samples(net.input_shape(), 3, 12), {.batch = 6});
        weights = all_weights(trainer);
      });
      return weights;
    };
    CHECK(weights_on(1) == weights_on(3));
  }
}

TEST_CASE("a residual block is two instructions each way, and adds no gradient apart") {
  on_one_worker([](Group& world) {
    constexpr auto net =
        Sequential{Input{2, 6, 6}, Conv2d{4, 1}, models::ResNetStage{1, 4}, GlobalAvgPool{}};
    const std::string program =
        make_trainer<DataParallel<>, Cpu<double>>(world, net, SoftmaxCrossEntropy{}, Sgd{})
            .program(4);
    CHECK(program.find("backward 1.0.conv1 Conv2d+BatchNorm+ReLU ") != std::string::npos);
    CHECK(program.find("backward 1.0.conv2 Conv2d+BatchNorm+Sum+ReLU ") != std::string::npos);
    CHECK(program.find(" add ") == std::string::npos);
  });
}

}  // namespace test_of_plan_fusion
