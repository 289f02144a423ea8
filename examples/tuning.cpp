// The snippets of docs/tuning.md: a search for a trainer's settings, one for a trial of your own,
// and one under a budget.

#include <cmath>
#include <filesystem>
#include <iostream>

#include <dlpar/dlpar.hpp>
#include <dlpar/io.hpp>
#include <dlpar/perf.hpp>
#include <dlpar/tune.hpp>
#include <dlpar/tune_io.hpp>

using namespace dlpar;

namespace {

/// Is a point of the square inside the circle?
ArrayDataset<float, Index> circle(Index count) {
  const auto points = Tensor<float>::uniform({count, 2}, Random(1));
  Tensor<Index> inside({count});
  for (Index i = 0; i < count; ++i)
    inside(i) = std::hypot(points(i, 0), points(i, 1)) < 0.8F ? 1 : 0;
  return {points, inside};
}

// clang-format off
struct Knobs {
  double lr = 0;
  Index width = 0;
};
// clang-format on

double tune_a_trainer(Group& world, const std::filesystem::path& folder) {
  const auto data = split(circle(600), 0.25);
  // clang-format off
  const tune::Space<Knobs> space{tune::log_uniform("lr", &Knobs::lr, 1e-4, 1),
                                 tune::integer("width", &Knobs::width, 4, 64)};
  const auto make_trial = [&](const Knobs& knobs, Group& group) {
    const Sequential net{Input{2}, Linear{knobs.width}, ReLU{}, Linear{2}};
    return tune::TrainerTrial(
        make_trainer<DataParallel<>, Cpu<float>>(group, net, SoftmaxCrossEntropy{}, Sgd{knobs.lr}),
        data.train, data.validation, {.fit = {.epochs = 27, .batch = 32}, .max_resource = 27});
  };
  const auto result = tune::search(world, space, tune::Hyperband{.max_resource = 27}, make_trial,
                                   {.journal = io::journal(folder), .watch = tune::Leaderboard{}});

  auto winner = make_trial(result.settings, world);
  result.restore(winner);
  io::save_weights(winner.trainer(), folder / "winner.safetensors");
  if (world.rank() == 0) io::save_search_html(result.history, folder / "search.html");
  // clang-format on
  return winner.trainer().evaluate(data.validation).accuracy();
}

// clang-format off
struct Descent {
  double lr;
  double x = 1;
  Index steps = 0;

  double train_to(Index resource) {
    for (; steps < resource; ++steps) x -= lr * 2 * x;
    return x * x;
  }
};
// clang-format on

double tune_a_descent(Group& world) {
  const tune::Space<Knobs> space{tune::uniform("lr", &Knobs::lr, 0, 2)};
  // clang-format off
  const auto result = tune::search(world, space, tune::Asha{.max_resource = 9, .trials = 100},
                                   [](const Knobs& knobs) { return Descent{knobs.lr}; },
                                   {.sampler = tune::Bohb{}});
  // clang-format on
  return result.settings.lr;
}

Index tune_for_a_device(Group& world, const std::filesystem::path& folder) {
  const tune::Space<Knobs> space{tune::log_uniform("lr", &Knobs::lr, 1e-4, 1),
                                 tune::integer("width", &Knobs::width, 4, 100'000)};
  const auto make_trial = [](const Knobs& knobs) { return Descent{knobs.lr}; };
  // clang-format off
  const auto network = [](const Knobs& knobs) { return Sequential{Input{2}, Linear{knobs.width}, ReLU{}, Linear{2}}; };
  const tune::Budget budget{.device = perf::device_named("a100"), .batch = 256, .seconds = 50e-6};
  const auto result = tune::search(world, tune::within(budget, space, network), tune::Hyperband{.max_resource = 27},
                                   make_trial, {.earlier = io::read_search(folder)});
  // clang-format on
  return result.settings.width;
}

}  // namespace

int main() {
  const std::filesystem::path folder = "tuning-search";  // A second run finds it done.
  launch({.workers = 2}, [&](Group& world) {
    const double accuracy = tune_a_trainer(world, folder);
    const double lr = tune_a_descent(world);
    const Index width = tune_for_a_device(world, folder);
    if (world.rank() == 0)
      std::cout << "accuracy " << accuracy << "; the best rate is " << lr
                << "; a width that is fast enough is " << width << '\n';
    if (accuracy < 0.9 || std::abs(lr - 0.5) > 0.1) throw Error("a search has missed its mark");
  });
}
