// Single kernels and layers.
#include "cuda/support.hpp"
#include "nn/hard_sums.hpp"

namespace kernels_test {

using namespace dlpar;
using namespace dlpar::test;

struct AddPlace {
  DeviceSpan<double> values;
  using Arrays = detail::ArraysOf<&AddPlace::values>;

  static constexpr double number_of(Cell c) {
    return static_cast<double>(1 + c.matrix * 10'000 + c.row * 100 + c.column);
  }
  DLPAR_HOST_DEVICE void operator()(Cell c) const { values[c.index] += number_of(c); }
};

struct RowNumber {
  DLPAR_HOST_DEVICE std::array<double, 1> operator()(Cell c) const {
    return {static_cast<double>(c.row + 3 * c.matrix + c.column)};
  }
};

struct ColumnNumber {
  DLPAR_HOST_DEVICE double operator()(Index row, Index column) const {
    return static_cast<double>(1 + row + column);
  }
};

/// It is associative, but not commutative.
struct TakeLater {
  DLPAR_HOST_DEVICE double operator()(double earlier, double later) const {
    return later != 0 ? later : earlier;
  }
};

TEST_CASE("encoded activations, and winners in bytes or scalars, on the GPU are the CPU's" *
          doctest::test_suite("kernels")) {
  constexpr auto net = Sequential{Input{64, 3, 130}, Conv2d{7, 3}, ReLU{},
                                  Concat{Sequential{MaxPool2d{{1, 127}}, Flatten{}},
                                         Sequential{MaxPool2d{{1, 128}}, Flatten{}}},
                                  Linear{3}};
  CHECK(error_of_a_step<double>(net, 3, {}) < 1e-10);
  const MemoryOptions lossy{.lossy_bfloat16 = true};
  check_equal(GpuRun{.layers = detail::GraphBuilder<Gpu>(small_resnet), .memory = lossy}.on(
                  1, DataParallel<>{}),
              Run{.layers = Layers(small_resnet), .memory = lossy}.on(1, DataParallel<>{}));
}

TEST_CASE("odd windows and groups, in double and in float" * doctest::test_suite("kernels")) {
  for (const CudaConvolution way : {CudaConvolution::automatic, CudaConvolution::im2col}) {
    CHECK(error_of_a_step<double>(odd, 5, {.convolution = way}) < 1e-12);
    CHECK(error_of_a_step<float>(odd, 5, {.convolution = way}) < 1e-5);
  }
}

TEST_CASE("layers that are large enough to be taken in pieces" * doctest::test_suite("kernels")) {
  // Slabs of a gradient and two stages of a reduction; then several matrices of patches.
  CHECK(error_of_a_step<double>(Sequential{Input{900}, Linear{5000}}, 2, {}) < 1e-12);
  const auto wide = Sequential{Input{1, 200, 200}, Conv2d{1, 11}, AvgPool2d{95}, Flatten{}};
  CHECK(error_of_a_step<double>(wide, 3, {.convolution = CudaConvolution::im2col}) < 1e-12);
}

TEST_CASE("the squared error is the CPU's" * doctest::test_suite("kernels")) {
  const auto x = Tensor<double>::uniform({5, 3}, Random(1));
  const auto after_a_step = [&]<Backend B>(std::type_identity<B>) {
    std::vector<double> numbers;
    on_one_worker([&](Group& world) {
      auto trainer = make_trainer<DataParallel<>, B>(world, Sequential{Input{3}, Linear{3}},
                                                     MeanSquaredError{}, Sgd{.lr = 1});
      const double loss = trainer.step(Batch{x, x}).loss();
      numbers = all_weights(trainer);
      numbers.push_back(loss);
    });
    return numbers;
  };
  CHECK(relative_error(after_a_step(std::type_identity<Gpu>{}),
                       after_a_step(std::type_identity<Cpu<double>>{})) < 1e-12);
}

TEST_CASE("NaN passes through max pooling and ReLU" * doctest::test_suite("kernels")) {
  on_one_worker([](Group& world) {
    auto trainer = make_trainer<DataParallel<>, Gpu>(
        world, Sequential{Input{1, 2, 2}, MaxPool2d{2}, ReLU{}, Flatten{}}, SoftmaxCrossEntropy{},
        Sgd{});
    Tensor<double> images({4, 1, 2, 2});
    for (Index place = 0; place < 4; ++place) images(place, 0, place / 2, place % 2) = NAN;
    for (const double value : trainer.predict(images)) CHECK(std::isnan(value));
  });
}

TEST_CASE("float sums on the GPU stay exact on large images, large means and odd corners") {
  under_schedule(0, check_sums_of_layers<Cuda<float>>);
  under_schedule(1, check_sums_of_losses<Cuda<float>>);
}

TEST_CASE("property: Winograd equals the CPU's direct convolution, with any stride and padding") {
  for (Index seed = 0; seed < 40; ++seed) {
    INFO("seed ", seed);
    const auto draw = [&](Index bound, Index i) { return Random(seed).below(bound, i); };
    const Index taps = seed % 2 == 0 ? 3 : 5;
    const Size2 stride{1 + draw(3, 0), 1 + draw(2, 1)};
    const Size2 kernel{taps * stride.height - draw(stride.height, 2),
                       taps * stride.width - draw(stride.width, 3)};
    const auto net =
        Sequential{Input{2, kernel.height + draw(14, 4), kernel.width + draw(14, 5)}, Conv2d{3, 1},
                   Conv2d{4, kernel, stride, {draw(7, 6), draw(3, 7)}}, Flatten{}};
    const CudaOptions winograd{.convolution = CudaConvolution::prefer_winograd};
    CHECK(error_of_a_step<double>(net, 3, winograd) < 1e-12);
    CHECK(error_of_a_step<float>(net, 3, winograd) < 2e-5);
  }
}

TEST_CASE("property: a divisor divides exactly") {
  for (Index i = 0; i < 2000; ++i) {
    const auto number = static_cast<Index>(Random(1).bits(i) >> (32 + i % 32));
    const auto value = static_cast<Index>(Random(2).bits(i) >> (34 + i % 29)) + 1;
    for (const Index dividend : {number, number / value * value, (Index{1} << 32) - 1}) {
      const detail::gpu::Division result = detail::gpu::Divisor(value).divide(dividend);
      CHECK(result.quotient == dividend / value);
      CHECK(result.remainder == dividend % value);
    }
  }
}

TEST_CASE("property: packs reach every element once, at any offset and in any number of launches" *
          doctest::test_suite("kernels")) {
  Gpu gpu;
  for (Index seed = 0; seed < 60; ++seed) {
    INFO("seed ", seed);
    const auto draw = [&](Index bound, Index i) { return Random(seed).below(bound, i); };
    const Stack stack{1 + draw(3, 0), 1 + draw(5, 1), 1 + draw(12, 2)};
    const Index offset = draw(3, 3);
    const DeviceTensor<double> all(gpu, Shape{stack.size() + 4});
    const DeviceSpan<double> some = all.span().subspan(offset, stack.size());
    const auto launch = [&](const auto& work) {
      gpu.context().stream.launch(work.threads(), work);
    };
    detail::gpu::cut_into_launches(stack, AddPlace{some}, launch, 1 + draw(40, 4));
    detail::gpu::cut_into_launches(stack.size(), detail::ScaleBy<DeviceSpan<double>>{some, 2},
                                   launch, 1 + draw(40, 5));
    Tensor<double> expected({stack.size() + 4});
    for (Index i = 0; i < stack.size(); ++i) {
      const Index row = i / stack.columns;
      expected(offset + i) =
          2 * AddPlace::number_of({row / stack.rows, row % stack.rows, i % stack.columns, i});
    }
    CHECK(all.to_host() == expected);
  }
}

TEST_CASE(
    "columns are summed exactly however deep the tree is, and in whatever order threads arrive" *
    doctest::test_suite("kernels")) {
  for (Index schedule = 0; schedule < schedules; ++schedule) {
    under_schedule(schedule, [] {
      Gpu gpu;
      for (const Index rows : {0, 1, 9, 128, 129, 2049, 40'000}) {
        const DeviceTensor<double> sums(gpu, Shape{2, 3});
        gpu.sum_columns({2, rows, 3}, RowNumber{}, sums.span());
        const Tensor<double> result = sums.to_host();
        for (Index i = 0; i < 6; ++i)
          CHECK(result.data()[i] == static_cast<double>(rows * (rows - 1 + 2 * i)) / 2);
      }
    });
  }
}

TEST_CASE("rows of any length are reduced, in order if the operation is unknown" *
          doctest::test_suite("kernels")) {
  Gpu gpu;
  for (const Index columns : {0, 1, 33, 127, 128, 5000, 300'000}) {
    INFO(columns, " columns");
    const DeviceTensor<double> results(gpu, Shape{3});
    gpu.reduce_rows(columns, ColumnNumber{}, TakeLater{}, 0.0, results.span());
    CHECK(results.to_host()(2) == (columns == 0 ? 0 : static_cast<double>(columns + 2)));
    gpu.reduce_rows(columns, ColumnNumber{}, std::plus<>{}, 0.0, results.span());
    CHECK(results.to_host()(2) == static_cast<double>(columns * (columns + 5)) / 2);
  }
}

TEST_CASE("a norm that has all samples is as exact as one that shares them" *
          doctest::test_suite("kernels")) {
  const auto net = Sequential{Input{4, 64, 64}, BatchNorm{.momentum = 1}, GlobalAvgPool{}};
  Tensor<float> images({3, 4, 64, 64});
  for (Index i = 0; i < images.size(); ++i)
    images.data()[i] = i / 4096 % 4 == 1 ? noise(1e4, 1)(i) : i == 0 ? 1e4F : noise(0, 1)(i);
  const auto variances = [&]<Backend B>(std::type_identity<B> /*backend*/, int workers) {
    std::vector<double> all;
    launch({.workers = workers, .across_processes = false}, [&](Group& world) {
      auto trainer = make_trainer<DataParallel<>, B>(world, net, SoftmaxCrossEntropy{}, Sgd{});
      trainer.step(ArrayDataset{images, Tensor<Index>({3})});
      const auto own = trainer.parameters().get("0.running_var");
      if (world.rank() == 0) all.assign(own.begin(), own.end());
    });
    return all;
  };
  const std::vector<double> exact = variances(std::type_identity<Cpu<double>>{}, 1);
  for (const int workers : {1, 2}) {
    const std::vector<double> own = variances(std::type_identity<Cuda<float>>{}, workers);
    for (std::size_t c = 0; c < 4; ++c) CHECK(std::abs(own[c] / exact[c] - 1) < few_roundings);
  }
}

}  // namespace kernels_test
