#include <dlpar/backend/cpu/conv/winograd_tiling.hpp>
#include <dlpar/backend/cpu/conv2d.hpp>

#include "backend/cpu/kernel_sets.hpp"
#include "backend/cpu/reference.hpp"
#include "support/check.hpp"

namespace test_of_cpu_convolution {

using namespace dlpar;
using namespace dlpar::test;

struct Results {
  Exact output, input_gradient, weight_gradient, bias_gradient;
};

/// A problem, its operands and its exact results.
struct Case {
  Case(const detail::ConvProblem& conv, Index count, Draw& draw) : problem(conv), samples(count) {
    const Size2 size = problem.output();
    const auto& pool = problem.epilogue.max_pool;
    const Size2 last = pool ? pool->output(size) : size;
    const Index channels = problem.out_channels;
    input = Exact::uniform(
        {samples, problem.image.height, problem.image.width, problem.in_channels}, draw.fork());
    weight = Exact::uniform(problem.weight_shape(), draw.fork());
    bias = Exact::uniform({channels}, draw.fork());
    gradient = Exact::uniform({samples, last.height, last.width, channels}, draw.fork());

    Exact y({samples, size.height, size.width, channels});
    for (Index i = 0; i < y.size(); ++i) y.data()[i] = bias(i % channels);
    for_each_product(problem, samples, [&](Index out, Index in, Index w) {
      y.data()[out] += input.data()[in] * weight.data()[w];
    });
    for (double& value : y) value = problem.epilogue.relu && value < 0 ? 0 : value;
    Pooled pooled{y, gradient};
    if (pool)
      pooled = reference_pool({detail::PoolProblem::Kind::max, size, channels, *pool}, y, gradient);

    Exact& dy = pooled.input_gradient;
    exact = {pooled.output, Exact(input.shape()), Exact(weight.shape()), Exact({channels})};
    for (Index i = 0; i < y.size(); ++i) {
      if (problem.epilogue.relu && y.data()[i] == 0) dy.data()[i] = 0;
      exact.bias_gradient(i % channels) += dy.data()[i];
    }
    for_each_product(problem, samples, [&](Index out, Index in, Index w) {
      exact.input_gradient.data()[in] += dy.data()[out] * weight.data()[w];
      exact.weight_gradient.data()[w] += dy.data()[out] * input.data()[in];
    });
  }

  detail::ConvProblem problem;
  Index samples;
  bool accumulates = false;  ///< Onto a gradient that equals the input.
  Exact input, weight, bias, gradient;
  Results exact;
};

template <class T>
Results run(const Case& test, const detail::cpu::KernelTable<T>& kernels,
            const CpuOptions& options) {
  Cpu<T> cpu(options);
  cpu.context().kernels = kernels;
  typename Cpu<T>::Convolution convolution(cpu, test.problem);
  const Needs needs = convolution.prepare(test.samples, Mode::training);

  const Tensor<T> x(test.input.view());
  const Tensor<T> w = packed<T>(test.weight, ParameterRole::conv_weight, test.problem.groups);
  const Tensor<T> b(test.bias.view());
  auto dy = poisoned<T>(test.gradient.size());
  auto y = poisoned<T>(dy.size());
  auto saved = poisoned<T>(needs.saved);
  auto scratch = poisoned<T>(needs.forward_scratch);
  // Rows are taken as soon as they are said to be done, and given only when they are asked for.
  const Index width = test.problem.out_channels;
  Exact output({y.size()});
  Index done = 0;
  const auto take = [&](Index rows) {
    for (; done < rows * width; ++done) output(done) = y(done);
  };
  convolution.forward({test.samples, x, y, saved, scratch, {}, {}, false, take}, {w, b});
  take(y.size() / width);

  auto dx = poisoned<T>(x.size());
  if (test.accumulates) std::copy(x.begin(), x.end(), dx.begin());
  auto dw = poisoned<T>(w.size());
  auto db = poisoned<T>(b.size());
  scratch = poisoned<T>(needs.backward_scratch);
  if (!needs.reads_output) y = poisoned<T>(y.size());
  done = 0;
  const auto give = [&](Index rows) {
    for (; done < rows * width; ++done) dy(done) = static_cast<T>(test.gradient.data()[done]);
  };
  convolution.backward({test.samples, x, y, saved, scratch, dy, dx, test.accumulates, give},
                       {w, b, dw, db});
  for (Index i = 0; i < dx.size() && test.accumulates; ++i) dx(i) -= x.data()[i];
  return {output, Exact(dx.view()), Exact(dw.view()), Exact(db.view())};
}

template <class T>
void check(const Case& test, const detail::cpu::KernelTable<T>& kernels,
           const CpuOptions& options) {
  const Results results = run(test, kernels, options);
  CHECK(relative_error(results.output, test.exact.output) < tolerance<T>);
  CHECK(relative_error(results.input_gradient, test.exact.input_gradient) < tolerance<T>);
  CHECK(relative_error(results.bias_gradient, test.exact.bias_gradient) < tolerance<T>);
  // In the back end's layout, so that its padding is checked to be zero too.
  CHECK(relative_error(results.weight_gradient,
                       packed<double>(test.exact.weight_gradient, ParameterRole::conv_weight,
                                      test.problem.groups)) < tolerance<T>);
}

template <class T>
void check_every_way(const Case& test, int threads = 1) {
  for (const KernelSet<T>& set : kernel_sets<T>()) {
    INFO(set.name);
    check(test, set.table, {threads, ConvolutionAlgorithm::direct});
    if (test.problem.is_depthwise()) continue;
    auto only_lines = set.table;
    only_lines.winograd = {};
    check(test, only_lines, {threads, ConvolutionAlgorithm::prefer_winograd});
    for (const auto& tile : set.table.winograd) {
      const detail::cpu::ConvGroup group{test.problem.image, test.problem.output(),
                                         test.problem.window};
      if (!detail::cpu::WinogradTiling::of(group, tile.outputs, tile.taps)) continue;
      INFO("F(", tile.outputs, ", ", tile.taps, ")");
      auto only_this_tile = set.table;
      only_this_tile.winograd = {&tile, 1};
      check(test, only_this_tile, {threads, ConvolutionAlgorithm::prefer_winograd});
    }
  }
}

detail::ConvProblem draw_problem(Draw& draw) {
  const auto sizes = [&](Index least, Index most) {
    return Size2{draw.between(least, most), draw.between(least, most)};
  };
  detail::Window window{sizes(1, 5), sizes(1, 3), sizes(0, 3), sizes(1, 2)};
  if (!draw.one_in(3)) {  // One that Winograd can take, perhaps after folding.
    const Index taps = draw.one_in(2) ? draw.between(4, 5) : 3;
    window.dilation = 1;
    window.stride = draw.one_in(3) ? sizes(1, 3) : 1;
    window.kernel = {taps * window.stride.height - draw.between(0, window.stride.height - 1),
                     taps * window.stride.width - draw.between(0, window.stride.width - 1)};
  } else if (draw.one_in(2)) {
    window = {1, draw.one_in(3) ? 2 : 1};
  }
  const auto side = [&](Index reach, Index padding) {
    return std::max<Index>(reach - 2 * padding, 1) + draw.between(0, 12);
  };
  detail::ConvProblem problem{.image = {side(window.reach().height, window.padding.height),
                                        side(window.reach().width, window.padding.width)},
                              .window = window};
  if (draw.one_in(6)) {
    problem.groups = problem.in_channels = problem.out_channels = draw.between(2, 40);
  } else {
    problem.groups = draw.one_in(4) ? draw.between(2, 6) : 1;
    problem.in_channels = problem.groups * draw.between(1, draw.one_in(2) ? 4 : 36);
    problem.out_channels = problem.groups * draw.between(1, 50 / problem.groups);
  }
  return problem;
}

TEST_CASE("property: every convolution kernel matches the definition") {
  for (Index seed = 0; seed < 120; ++seed) {
    INFO("seed ", seed);
    Draw draw(seed);
    const detail::ConvProblem problem = draw_problem(draw);
    Case test(problem, draw.between(1, 4), draw);
    check_every_way<float>(test, seed % 4 == 0 ? 3 : 1);
    test.accumulates = seed % 3 == 0;
    check_every_way<double>(test);
  }
}

TEST_CASE("property: long kernels on signals, lying or upright, match the definition") {
  for (Index seed = 2000; seed < 2050; ++seed) {
    INFO("seed ", seed);
    Draw draw(seed);
    const auto along = [&](Index size, Index across) {
      return seed % 5 == 0 ? Size2{size, across} : Size2{across, size};
    };
    const Index taps = draw.between(2, draw.one_in(3) ? 40 : 11);
    const Index stride = draw.one_in(3) ? draw.between(2, 5) : 1;
    const Index dilation = draw.one_in(3) ? draw.between(2, 6) : 1;
    const auto channels = [&] {
      return draw.one_in(2) ? 16 * draw.between(1, 2) : draw.between(1, 30);
    };
    Case test(
        {along(taps * dilation + draw.between(0, 150), 1),
         channels(),
         channels(),
         1,
         {along(taps, 1), along(stride, 1), along(draw.between(0, taps), 0), along(dilation, 1)}},
        draw.between(1, 3), draw);
    check_every_way<float>(test, seed % 4 == 0 ? 3 : 1);
    test.accumulates = seed % 3 == 0;
    check_every_way<double>(test);
  }
}

TEST_CASE("property: depthwise convolutions of any window and width match the definition") {
  for (Index seed = 3000; seed < 3080; ++seed) {
    INFO("seed ", seed);
    Draw draw(seed);
    const auto sizes = [&](Index least, Index most) {
      return Size2{draw.between(least, most), draw.between(least, most)};
    };
    const detail::Window window{sizes(1, draw.one_in(4) ? 15 : 7), sizes(1, 4), sizes(0, 4),
                                draw.one_in(2) ? 1 : sizes(1, 3)};
    const Index channels = draw.between(2, 70);
    const Size2 image{window.reach().height + draw.between(0, 9),
                      window.reach().width + draw.between(0, 30)};
    Case test({image, channels, channels, channels, window}, draw.between(1, 3), draw);
    check_every_way<float>(test, seed % 4 == 0 ? 3 : 1);
    test.accumulates = seed % 3 == 0;
    check_every_way<double>(test);
  }
}

// In double, since in float rounding may pick another maximum or the other side of ReLU.
TEST_CASE("property: fused bias, ReLU and pooling match the separate steps") {
  for (Index seed = 1000; seed < 1060; ++seed) {
    INFO("seed ", seed);
    Draw draw(seed);
    detail::ConvProblem problem = draw_problem(draw);
    // Outputs that see only padding would tie, up to rounding.
    problem.window.padding = 0;
    problem.image = {problem.image.height + 6, problem.image.width + 6};
    problem.epilogue.relu = !draw.one_in(3);
    const Index kernel =
        std::min({draw.between(2, 3), problem.output().height, problem.output().width});
    if (!draw.one_in(4) && !problem.is_depthwise()) {
      problem.epilogue.max_pool =
          detail::Window{kernel, draw.between(1, 3), draw.between(0, kernel / 2)};
    }
    check_every_way<double>(Case(problem, draw.between(0, 3), draw), seed % 4 == 0 ? 2 : 1);
  }
}

TEST_CASE("convolutions that are cut into several blocks") {
  Draw draw(0);
  const detail::Window same{3, 1, 1};
  SUBCASE("deep") { check_every_way<float>(Case({7, 300, 20, 1, same}, 2, draw)); }
  SUBCASE("wide") { check_every_way<float>(Case({7, 20, 300, 1, same}, 2, draw)); }
  SUBCASE("large images") { check_every_way<float>(Case({{90, 101}, 3, 5, 1, same}, 2, draw)); }
  SUBCASE("many images") { check_every_way<float>(Case({14, 3, 5, 1, same}, 77, draw)); }
  SUBCASE("many depthwise") { check_every_way<float>(Case({14, 20, 20, 20, same}, 31, draw)); }
  SUBCASE("large depthwise") {
    check_every_way<float>(Case({{41, 70}, 90, 90, 90, {5, 2, 2}}, 2, draw));
  }
  SUBCASE("long signals") {
    check_every_way<float>(Case({{1, 5000}, 16, 16, 1, {{1, 7}}}, 8, draw));
  }
  SUBCASE("wide pointwise") { check_every_way<float>(Case({{15, 31}, 300, 40, 1, {1}}, 2, draw)); }
  SUBCASE("grouped pointwise") { check_every_way<float>(Case({9, 512, 40, 2, {1}}, 5, draw)); }
  SUBCASE("narrow groups") { check_every_way<float>(Case({9, 36, 48, 12, same}, 3, draw)); }
  SUBCASE("channel multiplier") { check_every_way<float>(Case({9, 10, 20, 10, same}, 3, draw)); }
  SUBCASE("AlexNet's first") { check_every_way<float>(Case({67, 3, 16, 1, {11, 4, 2}}, 2, draw)); }
}

TEST_CASE("a convolution gives the same bits on any number of threads") {
  Draw draw(0);
  detail::ConvProblem problem{{20, 23}, 20, 40, 1, {3, 1, 1}, {true, detail::Window{3, 2}}};
  SUBCASE("square") {}
  SUBCASE("along rows") { problem.window = {{2, 7}}; }
  SUBCASE("depthwise") { problem = {{20, 23}, 60, 60, 60, {3, 2, 1}}; }
  const Case test(problem, 23, draw);
  const auto kernels = detail::cpu::kernels_for<float>(supported_isas().back());
  for (const auto way : {ConvolutionAlgorithm::direct, ConvolutionAlgorithm::prefer_winograd}) {
    const Results one = run(test, kernels, {1, way});
    const Results three = run(test, kernels, {3, way});
    CHECK(one.output == three.output);
    CHECK(one.input_gradient == three.input_gradient);
    CHECK(one.weight_gradient == three.weight_gradient);
    CHECK(one.bias_gradient == three.bias_gradient);
  }
}

TEST_CASE("conv2d takes strided views, and names what does not fit") {
  const Tensor<float> image({1, 1, 2, 3}, {1, 2, 3, 4, 5, 6});
  const Tensor<float> weight({1, 1, 1, 2}, {1, 10});
  CHECK(conv2d(image, weight) == Tensor<float>({1, 1, 2, 2}, {21, 32, 54, 65}));
  CHECK(conv2d(image.view().transpose(2, 3), weight, Tensor<float>({1}, {100})) ==
        Tensor<float>({1, 1, 3, 1}, {141, 152, 163}));
  const Tensor<float> zeros({1, 20, 1, 1});
  CHECK(conv2d_weight_gradient(zeros, {20, 1, 1, 1}, zeros, {.groups = 20}) ==
        Tensor<float>({20, 1, 1, 1}));
  CHECK(conv2d(Tensor<float>({0, 1, 2, 3}), weight).shape() == Shape{0, 1, 2, 2});

  check_throws<ShapeError>([&] { conv2d(image, Tensor<float>({1, 2, 1, 1})); },
                           {"conv2d", "[1, 1, 2, 3]", "[1, 2, 1, 1]", "channels"});
  check_throws<ShapeError>([&] { conv2d(image, Tensor<float>({1, 1, 3, 3})); }, {"larger than"});
  check_throws<ShapeError>([&] { conv2d(image, weight, Tensor<float>({2})); }, {"bias"});
  check_throws<ShapeError>([&] { conv2d_input_gradient(image.shape(), weight, image); },
                           {"[1, 1, 2, 2]", "[1, 1, 2, 3]"});
}

}  // namespace test_of_cpu_convolution
