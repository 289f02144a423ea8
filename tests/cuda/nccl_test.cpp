// NCCL, with devices that work and with networks that do not.
#include <atomic>
#include <thread>

#include <dlpar/nccl.hpp>

#include "cuda/support.hpp"

namespace nccl_test {

using namespace dlpar;
using namespace dlpar::test;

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

#ifndef __CUDACC__

TEST_CASE("a collective that never ends is aborted, and its result is never handed out") {
  using enum stand_in::Network;
  for (const stand_in::Network network : {loses_peer, reports_error}) {
    const auto deadline =
        network == loses_peer ? std::chrono::seconds(2) : std::chrono::seconds(600);
    const char* const cause = network == loses_peer ? "until the deadline of 2 s" : "remote error";
    const auto sum = [](Group& world) {
      Gpu gpu({}, world.local_rank());
      world.use(gpu.stream());
      const DeviceTensor<double> value(gpu, Shape{3});
      Nccl::all_reduce(world, value);
      value.to_host();
      FAIL_CHECK("the sum was read");
    };
    const auto train = [](Group& world) {
      auto trainer = GpuRun{detail::GraphBuilder<Gpu>(cnn)}.make(world, DataParallel<Nccl>{});
      trainer.fit(random_samples(cnn.input_shape(), 5, 16), {.epochs = 2, .batch = 4});
    };
    with({.network = network}, [&] {
      check_throws<Error>([&] { launch({.workers = 2, .deadline = deadline}, sum); }, {cause});
      check_throws<Error>([&] { launch({.workers = 2, .deadline = deadline}, train); },
                          {network == loses_peer ? "deadline of 2 s" : cause});
    });
  }
  CHECK(error_of_a_step<double>(odd, 1, {}) < 1e-12);  // The device is of use again.
}

TEST_CASE("one rank's failure stops the collective in which another waits") {
  with({.network = stand_in::Network::loses_peer}, [] {
    const auto work = [](Group& world) {
      Gpu gpu({}, world.local_rank());
      world.use(gpu.stream());
      const DeviceTensor<double> value(gpu, Shape{3});
      Nccl::all_reduce(world, value);
      if (world.rank() == 1) world.abort("a mistake");
      value.to_host();
    };
    check_throws<Error>([&] { launch({.workers = 2}, work); }, {"a mistake"});
  });
}

TEST_CASE("nothing is allocated or freed between the launches of a collective") {
  std::atomic<bool> is_done = false;
  std::thread allocator([&] {
    detail::gpu::Stream stream(0);
    for (; !is_done; std::this_thread::yield()) stream.allocate(64);
  });
  launch({.workers = 2}, [](Group& world) {
    Gpu gpu({}, world.local_rank());
    world.use(gpu.stream());
    const DeviceTensor<double> value(gpu, Tensor<double>({1}, {1}));
    for (int round = 0; round < 50; ++round) Nccl::all_reduce(world, value);
    CHECK(value.to_host()(0) == 0x1p50);
  });
  is_done = true;
  allocator.join();
}

#endif

}  // namespace nccl_test
