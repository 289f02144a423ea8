// The GPU against the CPU. g++ builds this file on the stand-in, and nvcc on the real libraries.

#include <dlpar/cuda.hpp>
#ifdef DLPAR_WITH_NCCL
#include <dlpar/nccl.hpp>
#endif

#include <dlpar/io.hpp>
#include "nn/hard_sums.hpp"

#include "support/draw_branches.hpp"
#include "support/draw_meshes.hpp"
#include "support/temporary_folder.hpp"

#ifndef __CUDACC__
#include "cuda/stand_in/machine.hpp"
#endif

using namespace dlpar;
using namespace dlpar::test;

namespace {

using Gpu = Cuda<double>;
using GpuRun = BasicRun<Gpu>;

#ifdef __CUDACC__
void under_schedule(Index /*number*/, FunctionRef<void()> test) { test(); }
constexpr Index schedules = 1;
#else
void with(const stand_in::Settings& settings, FunctionRef<void()> test) {
  stand_in::settings() = settings;
  test();
  stand_in::settings() = {};
  CHECK(stand_in::counts().alive == 0);
}

constexpr Index schedules = 3;
void under_schedule(Index number, FunctionRef<void()> test) {
  INFO("schedule ", number % schedules);
  with({.schedule = static_cast<stand_in::Schedule>(number % schedules)}, test);
}
#endif

CudaConvolution way_number(Index number) {
  using enum CudaConvolution;
  return std::array{automatic, im2col, prefer_winograd}.at(number % 3);
}

// clang-format off
constexpr auto odd = Sequential{Input{4, 9, 11},
    Conv2d{6, {2, 3}, {2, 1}, {1, 2}, {1, 2}, 2}, AvgPool2d{{3, 2}, {1, 2}, 1}, ReLU{},
    MaxPool2d{{1, 2}, 1}, Conv2d{.channels = 6, .kernel = 3, .padding = 1, .groups = 6, .bias = false},
    LocalResponseNorm{4, 1, 0.6}, PixelLinear{5}, SiLU{}, LayerScale{3}, StochasticDepth{0.3}, ReLU6{},
    Conv2d{3, 1}, MaxPool2d{3, 2, 1}, ReLU{}, Flatten{}, Linear{7}};
// clang-format on

template <Backend B>
std::vector<typename B::Scalar> weights_after_a_step(const detail::GraphBuilder<B>& layers,
                                                     Index batch,
                                                     const typename B::Options& options = {}) {
  std::vector<typename B::Scalar> weights;
  on_one_worker([&](Group& world) {
    Trainer<B> trainer(DataParallel<>{}, world, layers, SoftmaxCrossEntropy{}, Sgd{.lr = 1},
                       {.backend = options});
    trainer.step(random_samples(layers, batch));
    weights = all_weights(trainer);
  });
  return weights;
}

template <class T, class Network>
double error_of_a_step(const Network& network, Index batch, const CudaOptions& options) {
  return relative_error(
      weights_after_a_step(detail::GraphBuilder<Cuda<T>>(network), batch, options),
      weights_after_a_step(Layers(network), batch));
}

}  // namespace

TEST_CASE("every plan and policy on the GPU equals one CPU worker" *
          doctest::test_suite("everywhere")) {
  const Outcome expected = Run{Layers(cnn)}.alone();
  Index number = 0;
  for (const auto& plan : all_plans()) {
    for (const int workers : {1, 2, 3}) {
      if (processes() > 1 && workers > 1) continue;
      INFO(plan.first, " on ", workers);
      GpuRun run{detail::GraphBuilder<Gpu>(cnn)};
      run.backend.convolution = way_number(number + number / 3);
      ++number;
      for (Index schedule = 0; schedule < schedules; ++schedule) {
        under_schedule(schedule, [&] { check_equal(run.on(workers, plan.second), expected); });
      }
    }
  }
}

TEST_CASE("property: any network of sequences on the GPU equals one CPU worker" *
          doctest::test_suite("everywhere")) {
  const Index seeds = processes() > 1 ? 8 : sanitizable(40);
  for (Index seed = -seeds / 2; seed < seeds; ++seed) {
    INFO("seed ", seed);
    const DrawnRun<Gpu> drawn = draw_sequence_run<Gpu>(seed, 4);
    const Outcome expected = draw_sequence_run<Cpu<double>>(seed, 4).run.alone();
    under_schedule(std::abs(seed),
                   [&] { check_equal(drawn.run.on(drawn.ranks, drawn.plan), expected); });
  }
}

TEST_CASE("property: any network with branches on the GPU equals one CPU worker") {
  for (Index seed = -12; seed < 12; ++seed) {
    INFO("seed ", seed);
    const DrawnRun<Gpu> drawn = draw_branching_run<Gpu>(seed, 3);
    const Outcome expected = draw_branching_run<Cpu<double>>(seed, 3).run.alone();
    under_schedule(std::abs(seed),
                   [&] { check_equal(drawn.run.on(drawn.ranks, drawn.plan), expected); });
  }
}

TEST_CASE("attention over several tiles, and generation, on the GPU equal the CPU's") {
  CHECK(error_of_a_step<double>(long_transformer, 1, {}) < 1e-10);
  const auto continuation = []<Backend B>(std::type_identity<B> /*backend*/) {
    constexpr auto net = Sequential{Input{9}, Embedding{23, 8},
                                    Attention{.heads = 4,
                                              .key_heads = 2,
                                              .causal = true,
                                              .rotary = Rotary{},
                                              .padding_token = 0,
                                              .deviation = 1},
                                    Lstm{23}};
    std::vector<Token> made;
    on_one_worker([&](Group& world) {
      const auto trainer =
          make_trainer<DataParallel<>, B>(world, net, SoftmaxCrossEntropy{}, Sgd{});
      made = generate(make_model(net, trainer), std::vector<Token>{3, 0, 7},
                      {.tokens = 20, .temperature = 0.05});
    });
    return made;
  };
  CHECK(continuation(std::type_identity<Gpu>{}) == continuation(std::type_identity<Cpu<double>>{}));
}

TEST_CASE("property: any network, loss, optimizer and plan on the GPU equals one CPU worker" *
          doctest::test_suite("everywhere")) {
  const Index seeds = processes() > 1 ? 24 : sanitizable(120);
  for (Index seed = -seeds / 2; seed < seeds; ++seed) {
    INFO("seed ", seed);
    DrawnRun<Gpu> drawn = draw_run<Gpu>(seed, 4);
    drawn.run.backend.convolution = way_number(std::abs(seed) / 4);
    const Outcome expected = draw_run<Cpu<double>>(seed, 4).run.alone();
    under_schedule(std::abs(seed),
                   [&] { check_equal(drawn.run.on(drawn.ranks, drawn.plan), expected); });
  }
}

TEST_CASE("property: any pipeline, sharding and recomputation on the GPU equals one CPU worker" *
          doctest::test_suite("everywhere")) {
  const Index seeds = processes() > 1 ? 8 : 24;
  for (Index seed = -seeds; seed < seeds; ++seed) {
    INFO("seed ", seed);
    const DrawnRun<Gpu> drawn = draw_mesh_run<Gpu>(seed, 6);
    const Outcome expected = draw_mesh_run<Cpu<double>>(seed, 6).run.alone();
    under_schedule(std::abs(seed),
                   [&] { check_equal(drawn.run.on(drawn.ranks, drawn.plan), expected); });
  }
}

TEST_CASE("encoded activations, and winners in bytes or scalars, on the GPU are the CPU's") {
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

TEST_CASE("an offloaded optimizer leaves the device just the weights, and changes no result") {
  constexpr AdamW adamw{.lr = 0.01, .eps = 1e-4};
  const auto data = random_samples(cnn.input_shape(), 5, 9);
  const TemporaryFolder folder;
  const std::vector<AnyPlan> plans{Hybrid<>{}, DataParallel<>{.sharding = Sharding::weights},
                                   DataParallel<>{.pipeline = {2}}};
  for (Index i = 0; i < 6; ++i) {
    INFO("plan ", i);
    const auto path = folder.path() / detail::text(i);
    const auto compare = [&](Group& world) {
      const auto make = [&](const auto& optimizer) {
        return make_trainer<Gpu>(
            plans[i / 2], world, cnn, SoftmaxCrossEntropy{}, optimizer,
            {.gradients = {4, i % 2 == 0 ? std::optional(0.5) : std::nullopt}});
      };
      auto plain = make(adamw);
      auto offloaded = make(Offloaded{adamw});
      CHECK(offloaded.memory_bytes() == make(Sgd{}).memory_bytes());
      CHECK(plain.memory_bytes() > 2 * offloaded.memory_bytes());
      plain.step(data);
      offloaded.step(data);
      io::save_checkpoint(offloaded, path);
      auto resumed = make(Offloaded{adamw});
      io::load_checkpoint(resumed, path);
      plain.step(data);
      resumed.step(data);
      CHECK(relative_error(all_weights(resumed), all_weights(plain)) < 1e-12);
      CHECK(relative_error(resumed.parameters().optimizer_state("4.weight", 1),
                           plain.parameters().optimizer_state("4.weight", 1)) < 1e-12);
    };
    under_schedule(i, [&] { launch({.workers = 2}, compare); });
  }
}

TEST_CASE("float sums on the GPU stay exact on large images, large means and odd corners") {
  under_schedule(0, check_sums_of_layers<Cuda<float>>);
  under_schedule(1, check_sums_of_losses<Cuda<float>>);
}

TEST_CASE("modes that change the mathematics do so as on the CPU" *
          doctest::test_suite("everywhere")) {
  const Hybrid<> variable{.scheme = Scheme::slices, .variable_batch = VariableBatch{}};
  // With one worker, an asynchronous server has no order of arrival to depend on.
  const DataParallel lone_worker{AsynchronousServer({.servers = std::max(processes(), 2) - 1})};
  for (const AnyPlan& plan :
       {AnyPlan(variable), AnyPlan(DataParallel<ButterflyMixing>{}), AnyPlan(lone_worker)}) {
    const Outcome expected = Run{.layers = Layers(cnn), .watches_steps = false}.on(2, plan);
    for (Index schedule = 0; schedule < schedules; ++schedule) {
      under_schedule(schedule, [&] {
        check_equal(
            GpuRun{.layers = detail::GraphBuilder<Gpu>(cnn), .watches_steps = false}.on(2, plan),
            expected);
      });
    }
  }
}

TEST_CASE("asynchronous servers beside the workers apply every gradient" *
          doctest::test_suite("everywhere")) {
  // Under this loss a gradient does not depend on the weights, so the order does not matter.
  const auto net = Sequential{Input{5}, Linear{7}};
  const auto data = random_samples({5}, 7, 12);
  const auto weights_on = [&]<Backend B>(Group& world, const AnyPlan& plan, std::type_identity<B>) {
    auto trainer = make_trainer<B>(plan, world, net, OutputOfLabel{}, Sgd{.lr = 0.1});
    for (int round = 0; round < 2; ++round) trainer.fit(data, {.epochs = 3, .batch = 6});
    return all_weights(trainer);
  };
  for (Index schedule = 0; schedule < schedules; ++schedule) {
    under_schedule(schedule, [&] {
      launch_at_least(3, [&](Group& world) {
        CHECK(relative_error(
                  weights_on(world, DataParallel<AsynchronousServer>{}, std::type_identity<Gpu>{}),
                  weights_on(world, DataParallel<>{}, std::type_identity<Cpu<double>>{})) < 1e-12);
      });
    });
  }
}

TEST_CASE("odd windows and groups, in double and in float") {
  for (const CudaConvolution way : {CudaConvolution::automatic, CudaConvolution::im2col}) {
    CHECK(error_of_a_step<double>(odd, 5, {.convolution = way}) < 1e-12);
    CHECK(error_of_a_step<float>(odd, 5, {.convolution = way}) < 1e-5);
  }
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
    const auto number = static_cast<Index>(Random(1).bits(i) >> (1 + i % 63));
    const auto value = static_cast<Index>(Random(2).bits(i) >> (2 + i % 62)) + 1;
    for (const Index dividend : {number, number / value * value}) {
      const detail::gpu::Division result = detail::gpu::Divisor(value).divide(dividend);
      CHECK(result.quotient == dividend / value);
      CHECK(result.remainder == dividend % value);
    }
  }
}

TEST_CASE("layers that are large enough to be taken in pieces") {
  // Slabs of a gradient and two stages of a reduction; then several matrices of patches.
  CHECK(error_of_a_step<double>(Sequential{Input{900}, Linear{5000}}, 2, {}) < 1e-12);
  const auto wide = Sequential{Input{1, 200, 200}, Conv2d{1, 11}, AvgPool2d{95}, Flatten{}};
  CHECK(error_of_a_step<double>(wide, 3, {.convolution = CudaConvolution::im2col}) < 1e-12);
}

TEST_CASE("a ResNet learns, and a model serves it, as on the CPU") {
  CHECK(error_of_a_step<double>(small_resnet, 40, {}) < 1e-12);
  const auto data = random_samples(small_resnet.input_shape(), 5, 6);
  const TemporaryFolder folder;
  const std::filesystem::path path = folder.path() / "model";
  on_one_worker([&](Group& world) {
    io::save_model(Run{Layers(small_resnet)}.make(world, DataParallel<>{}), path);
  });
  CHECK(relative_error(io::load_model<Gpu>(small_resnet, path).predict(data),
                       io::load_model<Cpu<double>>(small_resnet, path).predict(data)) < 1e-12);
}

TEST_CASE("the squared error is the CPU's") {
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

TEST_CASE("NaN passes through max pooling and ReLU") {
  on_one_worker([](Group& world) {
    auto trainer = make_trainer<DataParallel<>, Gpu>(
        world, Sequential{Input{1, 2, 2}, MaxPool2d{2}, ReLU{}, Flatten{}}, SoftmaxCrossEntropy{},
        Sgd{});
    Tensor<double> images({4, 1, 2, 2});
    for (Index place = 0; place < 4; ++place) images(place, 0, place / 2, place % 2) = NAN;
    for (const double value : trainer.predict(images)) CHECK(std::isnan(value));
  });
}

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

#ifdef DLPAR_WITH_NCCL
TEST_CASE("NCCL gives the CPU's result, on as many workers as there are devices") {
  const Outcome expected = Run{Layers(cnn)}.alone();
  const std::vector<AnyPlan> plans{
      DataParallel<Nccl>{}, DataParallel<Nccl>{.sharding = Sharding::state}, ModelParallel<Nccl>{},
      Hybrid<Nccl>{.scheme = Scheme::take_turns}};
  const auto check_all = [&] {
    const int devices = std::min(detail::gpu::device_count(), 3);
    if (devices == 1) MESSAGE("With one device, NCCL itself is never called.");
    for (int workers = 1; workers <= devices; ++workers) {
      for (const AnyPlan& plan : plans)
        check_equal(GpuRun{detail::GraphBuilder<Gpu>(cnn)}.on(workers, plan), expected);
    }
    launch({.workers = devices}, [](Group& world) {
      Gpu gpu({}, world.local_rank());
      world.use(gpu.stream());
      const DeviceTensor<double> value(gpu, Tensor<double>({1}, {1.0 + world.rank()}));
      Nccl::broadcast(world, value, world.size() - 1);
      CHECK(value.to_host()(0) == world.size());
    });
  };
#ifdef __CUDACC__
  check_all();
#else
  for (const auto schedule : {stand_in::Schedule::lazy, stand_in::Schedule::random})
    with({.schedule = schedule, .devices = 3}, check_all);
  CHECK(stand_in::counts().nccl_calls > 0);
  GpuRun run{detail::GraphBuilder<Gpu>(cnn)};
  check_throws<CommError>([&] { run.on(3, plans[0]); }, {"a device for each rank"});
  run.communication.overlap = Overlap::on;
  check_throws<Error>([&] { run.on(2, plans[2]); }, {"cannot overlap"});
#endif
}
#endif

#ifndef __CUDACC__

TEST_CASE("a step allocates nothing, searches for nothing, and drains no stream") {
  if (!stand_in::guards_memory())
    MESSAGE("Without protection keys, the host is not kept out of device memory.");
  const auto data = random_samples(cnn.input_shape(), 5, 23);
  for (const auto& plan : all_plans()) {
    std::vector<stand_in::Counts> counts;
    launch({.workers = 3}, [&](Group& world) {
      GpuRun{detail::GraphBuilder<Gpu>(cnn)}
          .make(world, plan.second)
          .fit(data, {.epochs = 3, .batch = 9}, OnEpoch{[&](const Progress&) {
                 world.barrier();
                 if (world.rank() == 0) counts.push_back(stand_in::counts());
                 world.barrier();
               }});
    });
    INFO(plan.first);
    CHECK(counts[0].allocations > 0);
    CHECK(counts[2].allocations == counts[0].allocations);
    CHECK(counts[2].searches == counts[0].searches);
    CHECK(counts[2].drains == counts[0].drains);
  }
}

TEST_CASE("the comparison notices a missing wait, or a transposed or flipped operand") {
  using enum stand_in::Fault;
  constexpr auto net = Sequential{Input{1, 4, 4}, Conv2d{1, 3}, Flatten{}, Linear{4}};
  for (const stand_in::Fault fault :
       {none, ignores_event_syncs, ignores_transposes, flips_filters}) {
    if (fault == flips_filters && detail::gpu::open_cudnn == nullptr) continue;
    with({.schedule = stand_in::Schedule::lazy, .fault = fault}, [&] {
      on_one_worker([&](Group& world) {
        auto trainer = GpuRun{detail::GraphBuilder<Gpu>(net)}.make(world, DataParallel<>{});
        const std::vector loss{trainer.step(random_samples(net.input_shape(), 4, 4)).loss()};
        auto on_cpu = Run{Layers(net)}.make(world, DataParallel<>{});
        const std::vector wanted{on_cpu.step(random_samples(net.input_shape(), 4, 4)).loss()};
        CHECK((relative_error(loss, wanted) < 1e-10) == (fault == none));
      });
    });
  }
  with({.schedule = stand_in::Schedule::lazy, .fault = ignores_stream_waits}, [] {
    launch({.workers = 2}, [](Group& world) {
      Gpu gpu({}, world.local_rank());
      world.use(gpu.stream());
      const DeviceTensor<double> value(gpu, Tensor<double>({1}, {3}));
      gpu.for_each(1, detail::ScaleBy<DeviceSpan<double>>{value.span(), 2.0 + world.rank()});
      Ring::broadcast(world, value);
      if (world.rank() == 1) CHECK(value.to_host()(0) != 6);
      world.barrier();
    });
  });
}

TEST_CASE("TF32 is used only if it is asked for") {
  for (const CudaConvolution way : {CudaConvolution::automatic, CudaConvolution::im2col}) {
    for (const bool tf32 : {false, true}) {
      const long before = stand_in::counts().tf32_products;
      CHECK(error_of_a_step<float>(Sequential{Input{2, 3, 3}, Conv2d{2, 3}, Flatten{}}, 2,
                                   {.tf32 = tf32, .convolution = way}) < 1e-5);
      CHECK(stand_in::counts().tf32_products - before == (tf32 ? 2 : 0));
    }
  }
}

TEST_CASE("no device, no memory and no algorithm are clear errors") {
  with({.devices = 0}, [] {
    check_throws<DeviceError>([] { const Gpu gpu; }, {"there is no CUDA device", "driver"});
  });
  with({.largest_allocation = 33 << 20}, [] {
    const GpuRun run{detail::GraphBuilder<Gpu>(Sequential{Input{1}, Linear{1000}}), 9000, 9000};
    check_throws<DeviceError>([&] { run.on(2, DataParallel<>{}); },
                              {"out of memory", "smaller batch"});
  });
  with({.cudnn_has_algorithms = false}, [] {
    CHECK(error_of_a_step<double>(odd, 2, {}) < 1e-12);
    check_throws<DeviceError>(
        [] { error_of_a_step<double>(odd, 2, {.convolution = CudaConvolution::cudnn}); },
        {"cuDNN"});
  });
}

#endif
