// Tensors on a device, and how data gets there.

#include "cuda/support.hpp"

namespace transfers_test {

using namespace dlpar;
using namespace dlpar::test;

/// It inherits the means to read bytes, which would give the wrong values.
struct Inverted : ArrayDataset<std::uint8_t, Index> {
  template <std::floating_point T>
  void read_input(Index sample, std::span<T> input) const {
    ArrayDataset::read_input(sample, input);
    for (T& value : input) value = 1 - value;
  }
};

TEST_CASE("device tensors multiply, and take part in collectives" *
          doctest::test_suite("everywhere")) {
  launch_at_least(3, [](Group& world) {
    Cuda<float> gpu({}, world.local_rank());
    CHECK(gpu.device() == world.rank() % detail::gpu::device_count());
    const DeviceTensor<float> a(gpu, Tensor<float>({2, 3}, {1, 2, 3, 4, 5, 6}));
    const DeviceTensor<float> b(gpu, Tensor<float>({3, 1}, {1, 0, -2}));
    check_throws<ShapeError>([&] { gemm(a, a); }, {"[2, 3] by [2, 3]"});
    const DeviceTensor<float> c = gemm(a, b);

    world.use(gpu.stream());
    Ring::all_reduce(world, c);
    const auto ranks = static_cast<float>(world.size());
    CHECK(c.to_host() == Tensor<float>({2, 1}, {-5 * ranks, -8 * ranks}));
    const DeviceTensor<float> all(gpu, Shape{world.size(), 2});
    gather(world, c, all, {world.size(), world.size(), 2});
    if (world.rank() == 0) CHECK(all.to_host()(world.size() - 1, 1) == -8 * ranks);
  });
}

TEST_CASE("batches that are fed faster than they are read do not overwrite each other") {
  Gpu gpu;
  const DeviceTensor<double> batches(gpu, Shape{5});
  for (int batch = 0; batch < 5; ++batch) {
    gpu.begin_batch();
    gpu.feed(batches.span().subspan(batch, 1), [&](std::span<double> host) { host[0] = batch; });
  }
  CHECK(batches.to_host() == Tensor<double>({5}, {0, 1, 2, 3, 4}));
}

TEST_CASE("what a device cannot do is refused") {
  check_throws<Error>(
      [] {
        GpuRun{.layers = detail::GraphBuilder<Gpu>(cnn), .reproducible = true}.on(1,
                                                                                  DataParallel<>{});
      },
      {"cannot be reproducible on a GPU"});
  const auto refuses = [](FunctionRef<void(Group&, Gpu&, const DeviceTensor<double>&)> work,
                          std::initializer_list<std::string_view> words) {
    const auto on_each = [&](Group& world) {
      Gpu gpu;
      work(world, gpu, DeviceTensor<double>(gpu, Shape{4}));
    };
    check_throws<Error>([&] { launch({.workers = 2}, on_each); }, words);
  };
  refuses([](Group& world, Gpu&, const auto& values) { Ring::all_reduce(world, values); },
          {"Group::use"});
  refuses(
      [](Group& world, Gpu& gpu, const auto& values) {
        world.use(gpu.stream());
        Ring::all_reduce(world, values, std::multiplies{});
      },
      {"can only sum"});
  refuses([](Group&, Gpu&, const auto& values) { Buffer::of(values).template as<double>(); },
          {"host cannot read"});
  check_throws<DeviceError>([] { const Gpu gpu({.device = 99}); }, {"no CUDA device 99"});
  check_throws<DeviceError>([] { Gpu().allocate<double>(Index{1} << 40); },
                            {"out of memory", "8388608 MiB"});
  CHECK(error_of_a_step<double>(odd, 1, {}) < 1e-12);  // The failure has not stuck.
}

TEST_CASE("images that are uploaded as bytes become the values that the host reads" *
          doctest::test_suite("kernels")) {
  Tensor<std::uint8_t> pixels({7, 3, 5, 3});
  for (Index i = 0; i < pixels.size(); ++i)
    pixels.data()[i] = static_cast<std::uint8_t>(Random(1).below(256, i));
  const ArrayDataset bytes{pixels, Tensor<Index>({7}), 255};
  const Normalisation by_channel{{0.4, 0.5, 0.6}, {0.2, 0.3, 0.25}};
  const Augmented moved{
      ChannelsLast{Subset{bytes, {6, 2, 3, 0, 5}}}, {.flip = true, .shift = 2}, by_channel};
  const auto check = [](const auto& data, bool as_bytes) {
    CHECK(detail::Source::of<float>(data).byte_scale.has_value() == as_bytes);
    const Shape shape = data.input_shape();
    const auto net = Sequential{Input{shape[0], shape[1], shape[2]}, Flatten{}};
    on_one_worker([&](Group& world) {
      auto on_gpu =
          make_trainer<DataParallel<>, Cuda<float>>(world, net, SoftmaxCrossEntropy{}, Sgd{});
      auto on_cpu =
          make_trainer<DataParallel<>, Cpu<float>>(world, net, SoftmaxCrossEntropy{}, Sgd{});
      CHECK(on_gpu.forward(data) == on_cpu.forward(data));
      CHECK(on_gpu.predict(data, {.batch = 2}) == on_cpu.predict(data));
    });
  };
  check(bytes, true);
  check(InputBatch{pixels.view().transpose(2, 3), 3}, true);
  check(moved, true);
  check(Augmented{Augmented{bytes, {.flip = true}}, {.shift = 1}, {0.5, 2}}, true);
  check(Augmented{moved, {.shift = 1}}, false);
  check(Inverted{bytes}, false);
}

}  // namespace transfers_test
