// A program of its own, because it replaces operator new.

#include <atomic>
#include <cstdlib>
#include <fstream>
#include <new>
#include <string>

#include <sys/resource.h>
#include <unistd.h>

#include "support/training.hpp"

using namespace dlpar;
using namespace dlpar::test;

namespace {

std::atomic<Index> allocations = 0;

void* counted(std::size_t bytes, std::size_t alignment) {
  ++allocations;
  void* memory = nullptr;
  if (posix_memalign(&memory, alignment, std::max<std::size_t>(bytes, 1)) != 0) {
    throw std::bad_alloc();
  }
  return memory;
}

/// Collective: while it lives, the process may map only `bytes` more.
class Room {
 public:
  Room(Group& world, rlim_t bytes) : world_(world) {
    getrlimit(RLIMIT_AS, &usual_);
    world.barrier();
    rlim_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    const rlimit tight{pages * sysconf(_SC_PAGESIZE) + bytes, usual_.rlim_max};
    if (world.rank() == 0) setrlimit(RLIMIT_AS, &tight);
    world.barrier();
  }
  Room(const Room&) = delete;
  Room& operator=(const Room&) = delete;
  ~Room() {
    if (world_.rank() == 0) setrlimit(RLIMIT_AS, &usual_);
  }

 private:
  Group& world_;
  rlimit usual_{};
};

/// The number after `words` in what `work` throws.
Index number_after(const std::string& words, FunctionRef<void()> work) {
  try {
    work();
  } catch (const Error& error) {
    const std::string message = error.what();
    REQUIRE_MESSAGE(message.find(words) != std::string::npos, message);
    return std::stol(message.substr(message.find(words) + words.size()));
  }
  FAIL("nothing was refused");
  return 0;
}

}  // namespace

// Not inlined, or g++ takes the pairs of new and free for mistakes.
[[gnu::noinline]] void* operator new(std::size_t bytes) {
  return counted(bytes, alignof(std::max_align_t));
}
[[gnu::noinline]] void* operator new(std::size_t bytes, std::align_val_t alignment) {
  return counted(bytes, static_cast<std::size_t>(alignment));
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*bytes*/) noexcept {
  std::free(memory);
}
[[gnu::noinline]] void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept {
  std::free(memory);
}
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*bytes*/,
                                       std::align_val_t /*alignment*/) noexcept {
  std::free(memory);
}

TEST_CASE("a later step of a language model allocates nothing") {
  constexpr auto net = Sequential{
      Input{6},
      models::Llama{
          .vocabulary = 9, .width = 8, .layers = 1, .heads = 2, .key_heads = 2, .mlp_width = 8},
      Lstm{.features = 9, .padding_token = 0}, Linear{9}};
  const auto data = random_samples(detail::GraphBuilder<void>(net), 4);
  std::array<Index, 3> counts{};
  launch({.workers = 2}, [&](Group& world) {
    auto trainer =
        make_trainer<ModelParallel<>, Cpu<float>>(world, net, SoftmaxCrossEntropy{}, AdamW{});
    for (Index& count : counts) {
      trainer.step(data);
      world.barrier();
      if (world.rank() == 0) count = allocations;
      world.barrier();
    }
  });
  CHECK(counts[2] == counts[1]);
}

TEST_CASE("after the first epoch, training and evaluating allocate nothing") {
  // clang-format off
  constexpr auto net = Sequential{Input{3, 12, 12},
      Conv2d{16, 3, 1, 1}, ReLU{}, MaxPool2d{2}, Conv2d{16, 1}, Conv2d{16, 3, 1, 1, 1, 16},
      AvgPool2d{2}, Flatten{}, Linear{20}, ReLU{}, Dropout{}, Linear{4}};
  // clang-format on
  const auto data = random_samples(net.input_shape(), 4, 23);
  auto plans = all_plans();
  plans.emplace_back("pipeline", DataParallel<>{.pipeline = {3}});
  plans.emplace_back("reproducible", DataParallel<>{});
  for (const auto& plan : plans) {
    for (const Overlap overlap : {Overlap::off, Overlap::on}) {
      std::vector<Index> counts;
      counts.reserve(3);
      launch({.workers = 3}, [&](Group& world) {
        auto trainer = make_trainer<Cpu<float>>(
            plan.second, world, net, SoftmaxCrossEntropy{}, Sgd{0.01, 0.9},
            {.backend = {2, ConvolutionAlgorithm::prefer_winograd},
             .communication = {overlap, 0},
             .gradients = overlap == Overlap::on ? GradientOptions{2, 1} : GradientOptions{},
             .memory = {.recompute = overlap == Overlap::on},
             .reproducible = plan.first == "reproducible"});
        trainer.fit(data, {.epochs = 3, .batch = 9}, OnEpoch{[&](const Progress&) {
                      trainer.step(data.slice({0, 5}));
                      trainer.evaluate(data);
                      world.barrier();
                      if (world.rank() == 0) counts.push_back(allocations);
                      world.barrier();
                    }});
      });
      INFO(plan.first);
      CHECK(counts[0] > 0);
      CHECK(counts[2] == counts[0]);
    }
  }
}

TEST_CASE("weights that no machine holds are refused on every worker") {
  launch({.workers = 2}, [](Group& world) {
    check_throws<Error>(
        [&] {
          make_trainer<DataParallel<>, Cpu<float>>(world,
                                                   Sequential{Input{4'000'000}, Linear{4'000'000}},
                                                   SoftmaxCrossEntropy{}, Sgd{0.1, 0.9});
        },
        {"16000004000000 parameters", "256000064 MB of memory for 2 workers", "would fit"});
    world.barrier();
  });
}

TEST_CASE("a tied weight counts once among those that are refused") {
  constexpr auto net =
      Sequential{Input{2}, Embedding{4'000'000, 1'000'000}, TiedLinear{4'000'000, "0.weight"}};
  launch({.workers = 1}, [&](Group& world) {
    check_throws<Error>(
        [&] { make_trainer<DataParallel<>, Cpu<float>>(world, net, SoftmaxCrossEntropy{}, Sgd{}); },
        {"4000000000000 parameters", "a pipeline"});
  });
}

#ifdef __linux__
TEST_CASE("the copies of all workers count, and weights that are split count once") {
  launch({.workers = 2}, [](Group& world) {
    const auto make = [&](const AnyPlan& plan) {
      make_trainer<Cpu<float>>(plan, world, Sequential{Input{4096}, Linear{2048}},
                               SoftmaxCrossEntropy{}, Sgd{0.1, 0.9});
    };
    {
      const Room room(world, 100'000'000);
      check_throws<Error>([&] { make(DataParallel<>{}); },
                          {"134 MB of memory for 2 workers", "ulimit -v", "or 1 of these workers"});
      make(ModelParallel<>{});
      world.barrier();
    }
    // A new one, since a sanitizer holds on to what was freed.
    const Room room(world, 100'000'000);
    make(DataParallel<>{.sharding = Sharding::weights});
    world.barrier();
  });
}

TEST_CASE("a batch that cannot fit is refused, and what is advised does fit") {
  constexpr auto net = Sequential{Input{1, 128, 128}, Conv2d{32, 1}, GlobalAvgPool{}, Flatten{}};
  const auto data = random_samples(net.input_shape(), 4, 128);
  for (const bool in_parts : {false, true}) {
    launch({.workers = 2}, [&](Group& world) {
      const auto make = [&](Index parts) {
        return make_trainer<DataParallel<>, Cpu<float>>(world, net, SoftmaxCrossEntropy{}, Sgd{0.1},
                                                        {.gradients = {.micro_batches = parts}});
      };
      auto trainer = make(1);
      const Room room(world, 100'000'000);
      const auto fit = [&] { trainer.fit(data, {.epochs = 1, .batch = 128}); };
      check_throws<Error>(fit, {"fit: the buffers for a batch of 128", "for 2 workers"});
      check_throws<Error>([&] { trainer.step(data); }, {"step: the buffers"});
      check_throws<Error>([&] { trainer.evaluate(data); }, {"evaluate: the buffers"});
      check_throws<Error>([&] { trainer.predict(data); }, {"predict: the buffers"});
      if (in_parts) {
        CHECK(make(number_after("or this one in ", fit)).step(data).samples == 128);
      } else {
        const Index batch = number_after("A batch of ", fit);
        CHECK(batch >= 16);
        CHECK(trainer.step(data.slice({0, batch})).samples == batch);
      }
    });
  }
}
#endif
