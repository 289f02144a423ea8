// A checkpoint or a model answers only for the run and the network that it is of.

#include "io/small_run.hpp"

namespace test_of_io_other_run {

using namespace dlpar;
using namespace dlpar::test;
using namespace dlpar::test::small_run;

template <class Activation = ReLU>
constexpr auto network(Activation activation = {}, double dropout = 0.3, Index padding = 0) {
  return Sequential{Input{2, 4, 4}, Conv2d{3, 3},     activation, MaxPool2d{2, 3, padding},
                    Flatten{},      Dropout{dropout}, Linear{4}};
}

template <class Net, class Loss = SoftmaxCrossEntropy>
Exact trainer_of(Group& world, const Net& layers, const Loss& loss = {}, double lr = 0.01,
                 std::uint64_t seed = 0) {
  return make_trainer<Hybrid<>, Cpu<double>>(world, layers, loss, AdamW{.lr = lr}, {.seed = seed});
}

template <class Data>
Progress fit(Exact trainer, const Data& data, const Path& path, FitOptions options = {2, 5}) {
  options.checkpoints = io::checkpoints(trainer, path);
  return trainer.fit(data, options);
}

ArrayDataset<double, Index> changed(Index label, double pixel, Index count = 18) {
  const auto usual = random_samples(net.input_shape(), 4, count);
  Tensor<double> inputs(usual.inputs());
  Tensor<Index> labels(usual.targets());
  labels(7) = (labels(7) + label) % 4;
  inputs(7, 1, 2, 3) += pixel;
  return {inputs, labels};
}

TEST_CASE("a checkpoint refuses other inputs, targets, layers or loss, and says which") {
  const TemporaryFolder folder;
  const Path path = folder.path() / "run";
  launch({.workers = 2}, [&](Group& world) {
    fit(trainer_of(world, network()), samples(), path);
    const std::string saved = folder.read("run");
    for (const Index epochs : {2, 3}) {
      const auto refused = [&](Exact trainer, const auto& data, std::string_view words) {
        check_throws<Error>([&] { fit(std::move(trainer), data, path, {epochs, 5}); },
                            {"run: ", words});
      };
      refused(trainer_of(world, network()), changed(1, 0), "the targets differ");
      refused(trainer_of(world, network()), changed(0, 1e-3), "the inputs differ");
      refused(trainer_of(world, network(Tanh{})), samples(), "layer 1 was ReLU, and is now Tanh");
      refused(trainer_of(world, network(ReLU{}, 0.5)), samples(), "was p=0.3, and is now p=0.5");
      refused(trainer_of(world, network(ReLU{}, 0.3, 1)), samples(), "padding=1x1");
      refused(trainer_of(world, network(), IndependentLogistic{}), samples(),
              "IndependentLogistic");
      refused(trainer_of(world, network(), SoftmaxCrossEntropy{0.1}), samples(),
              "label_smoothing=0.1");
    }
    CHECK(folder.read("run") == saved);
    CHECK(fit(trainer_of(world, network()), changed(0, 0), path).step == 8);
  });
}

TEST_CASE("a finished checkpoint does not answer for another rate, seed, augmentation or start") {
  const TemporaryFolder folder;
  const Path path = folder.path() / "run";
  launch({.workers = 2}, [&](Group& world) {
    const SoftmaxCrossEntropy loss;
    const auto from = [&](const char* name) {
      Exact trainer = trainer_of(world, network());
      io::load_weights(trainer, folder.path() / name);
      return trainer;
    };
    io::save_weights(trainer_of(world, network(), loss, 0.01, 1), folder.path() / "a");
    io::save_weights(trainer_of(world, network(), loss, 0.01, 2), folder.path() / "b");
    const auto refused = [&](Exact trainer, const auto& data, std::string_view words) {
      check_throws<Error>([&] { fit(std::move(trainer), data, path); }, {words});
    };

    fit(trainer_of(world, network()), samples(), path);
    refused(trainer_of(world, network(), loss, 0.02), samples(), "is now AdamW lr=0.02");
    refused(trainer_of(world, network(), loss, 0.01, 7), samples(), "the seed");
    refused(trainer_of(world, network()), Augmented(samples(), {.flip = true}), "augmented");
    refused(from("a"), samples(), "did not start from the weights");
    // With steps left, the new rate is used.
    CHECK(fit(trainer_of(world, network(), loss, 0.02), samples(), path, {3, 5}).step == 12);

    const Path tuned = folder.path() / "tuned";
    fit(from("a"), samples(), tuned);
    CHECK(fit(from("a"), samples(), tuned).step == 8);
    check_throws<Error>([&] { fit(from("b"), samples(), tuned, {3, 5}); }, {"did not start from"});
    check_throws<Error>([&] { fit(trainer_of(world, network()), samples(), tuned); },
                        {"its start"});
    CHECK(fit(trainer_of(world, network()), samples(), tuned, {3, 5}).step == 12);
    CHECK(fit(from("a"), samples(), tuned, {3, 5}).step == 12);
  });
}

TEST_CASE("a run that has stopped early does not answer for another rate") {
  const TemporaryFolder folder;
  on_one_worker([&](Group& world) {
    const auto run = [&](double lr) {
      Exact trainer = trainer_of(world, network(), SoftmaxCrossEntropy{}, lr);
      return trainer.fit(
          samples(), {.epochs = 9, .checkpoints = io::checkpoints(trainer, folder.path() / "run")},
          EarlyStopping{.score = [](const Progress&) { return 1.0; }, .patience = 1});
    };
    CHECK(run(0.01).epoch == 2);
    check_throws<Error>([&] { run(0.02); }, {"has finished", "lr=0.02"});
    CHECK(run(0.01).epoch == 2);
  });
}

TEST_CASE("a second fit that would find the first one's checkpoint finished is refused") {
  const TemporaryFolder folder;
  on_one_worker([&](Group& world) {
    Exact trainer = make(world);
    const auto run = [&](Index epochs) {
      return trainer.fit(
          samples(),
          {.epochs = epochs, .checkpoints = io::checkpoints(trainer, folder.path() / "run")});
    };
    run(1);
    check_throws<Error>([&] { run(1); }, {"a checkpoint of its own"});
    CHECK(run(2).step == 2);
    io::load_checkpoint(trainer, folder.path() / "run");
    CHECK(run(2).step == 2);
  });
}

TEST_CASE("workers that load different weights are refused") {
  const TemporaryFolder folder;
  launch({.workers = 2}, [&](Group& world) {
    for (const int seed : {0, 1})
      io::save_weights(make(world, DataParallel<>{}, {.seed = 1U + seed}),
                       folder.path() / detail::text(seed));
    Exact trainer = make(world);
    const std::vector<double> before = all_weights(trainer);
    check_throws<Error>(
        [&] { io::load_weights(trainer, folder.path() / detail::text(world.rank())); },
        {"must agree on the weights"});
    CHECK(all_weights(trainer) == before);
  });
}

TEST_CASE("weights are refused by a network that computes something else with them") {
  const TemporaryFolder folder;
  const Path path = folder.path() / "model";
  on_one_worker([&](Group& world) {
    io::save_weights(trainer_of(world, network()), path);
    Exact other = trainer_of(world, network(Tanh{}));
    check_throws<FileError>([&] { io::load_weights(other, path); }, {"is now Tanh", "partial"});
    CHECK(io::load_weights(other, path, {.partial = true}).loaded.size() == 4);
  });
  const auto load = [&](const auto& layers) { return io::load_model<Cpu<double>>(layers, path); };
  check_throws<FileError>([&] { load(network(Tanh{})); }, {"layer 1 was ReLU, and is now Tanh"});
  check_throws<FileError>([&] { load(network(Identity{})); }, {"another network"});

  // Neither dropout nor a layer at the end changes what the weights mean.
  const Tensor<double> logits = load(network()).predict(samples());
  const Sequential serving{Input{2, 4, 4}, Conv2d{3, 3}, ReLU{},    MaxPool2d{2, 3},
                           Flatten{},      Identity{},   Linear{4}, Tanh{}};
  CHECK(load(serving).predict(samples())(3, 1) == doctest::Approx(std::tanh(logits(3, 1))));
}

TEST_CASE("a run goes on with other data when it is asked to, and is known to have resumed") {
  const TemporaryFolder folder;
  const Path path = folder.path() / "run";
  launch({.workers = 2}, [&](Group& world) {
    const auto run = [&](const auto& data, Index epochs, bool allowed) {
      return fit(trainer_of(world, network()), data, path,
                 {.epochs = epochs, .batch = 5, .allow_other_data = allowed});
    };
    CHECK(!run(samples(), 2, false).resumed);
    check_throws<Error>([&] { run(changed(1, 0), 2, true); }, {"has finished", "the targets"});
    CHECK(run(changed(1, 0), 3, true).resumed);
    check_throws<Error>([&] { run(samples(), 4, false); }, {"allow_other_data"});

    const Progress more = run(changed(0, 0, 40), 4, true);
    CHECK(more.step == 32);
    CHECK(more.earlier_steps + more.step == 12 + 8);
    CHECK(run(changed(0, 0, 40), 4, false).step == 32);
  });
}

TEST_CASE("a run goes on in the other precision") {
  const TemporaryFolder folder;
  on_one_worker([&](Group& world) {
    fit(trainer_of(world, network()), samples(), folder.path() / "run");
    auto single =
        make_trainer<Hybrid<>, Cpu<float>>(world, network(), SoftmaxCrossEntropy{}, AdamW{});
    const FitOptions options{
        .epochs = 3, .batch = 5, .checkpoints = io::checkpoints(single, folder.path() / "run")};
    CHECK(single.fit(samples(), options).resumed);
  });
}

}  // namespace test_of_io_other_run
