// Branches, normalisation, frozen parameters and integer inputs.

#include <atomic>
#include <map>
#include <set>

#include "support/run.hpp"

namespace test_of_plan_blocks {

using namespace dlpar;
using namespace dlpar::test;

std::vector<std::string> names_of(const Trainer<Cpu<double>>& trainer) {
  std::vector<std::string> names;
  for (const ParameterInfo& info : trainer.parameters().list()) names.push_back(info.name);
  return names;
}

struct Wasteful {
  template <class W>
  constexpr Node wire(const W& wiring, const Node& input) const {
    wiring.add("unused", ReLU{}, input);
    return wiring.add(ReLU{}, input);
  }
};

/// Takes whole numbers, and is otherwise a ReLU.
struct Counts : ReLU {
  Index bound = 0;
  constexpr Index integer_inputs() const { return bound; }
};

/// Notes which samples are read, and adds noise to them in training.
struct Noisy {
  ArrayDataset<double, Index> data;
  std::vector<std::atomic<int>>* reads;

  Index size() const { return data.size(); }
  Shape input_shape() const { return data.input_shape(); }
  static Shape target_shape() { return {}; }
  void read_target(Index sample, std::span<Index> target) const {
    data.read_target(sample, target);
  }
  void read_input(Index sample, std::span<double> input) const { data.read_input(sample, input); }
  void read_input(Index sample, std::span<double> input, Random random) const {
    // Before it trains, `fit` tries the augmentation with a fixed key, to describe it.
    const bool trains = random.bits(0) != Random().fork(sample).bits(0);
    if (trains && ++reads->at(sample) < 0) throw FileError("a corrupt sample");
    read_input(sample, input);
    for (Index i = 0; i < std::ssize(input); ++i) input[i] += random.uniform(i);
  }
};

struct SlowlyNoisy : Noisy {
  static constexpr bool reads_slowly = true;
};

TEST_CASE("a ResNet with BatchNorm equals one worker under every plan and policy" *
          doctest::test_suite("everywhere")) {
  const Run run{Layers(small_resnet), 11, 5};
  const Outcome expected = run.alone();
  for (const auto& plan : all_plans()) {
    for (const int workers : {2, 3, 7}) {
      if (processes() > 1 && workers != 3) continue;
      INFO(plan.first, " on ", workers);
      check_equal(run.on(workers, plan.second), expected);
    }
  }
}

TEST_CASE("batch statistics are right on thin shards, and beside a large mean") {
  for (const float shift : {0.0F, 4096.0F}) {
    launch({.workers = 4}, [&](Group& world) {
      auto trainer = make_trainer<DataParallel<>, Cpu<float>>(
          world, Sequential{Input{1}, BatchNorm{.momentum = 1}}, MeanSquaredError{}, Sgd{.lr = 0});
      const Tensor<float> values({3, 1}, {shift + 1, shift + 2, shift + 3});
      const Tensor<float> zeros({3, 1});
      // The mean square of the outputs is 1 only if the variance was taken as 2/3.
      CHECK(trainer.step(Batch{values, zeros}).loss() == doctest::Approx(1).epsilon(1e-4));
      CHECK(trainer.parameters().get("0.running_mean")(0) == doctest::Approx(shift + 2));
      CHECK(trainer.parameters().get("0.running_var")(0) == doctest::Approx(1));
      const Tensor<float> one({1, 1}, {5});
      CHECK(trainer.step(Batch{one, one}).loss() == 25);
      CHECK(trainer.parameters().get("0.running_var")(0) == doctest::Approx(1));
    });
  }
}

TEST_CASE("micro-batches change global statistics, but not those of groups that divide them") {
  const auto weights = [](const BatchNorm& norm, Index micro_batches) {
    Run run{Layers(Sequential{Input{2, 3, 3}, Conv2d{3, 2}, norm, Flatten{}, Linear{4}}), 24, 12};
    run.gradients.micro_batches = micro_batches;
    return run.on(5, Hybrid<>{}).weights;
  };
  CHECK(relative_error(weights({.group = 3}, 2), weights({.group = 3}, 1)) < 1e-10);
  CHECK(relative_error(weights({.frozen = true}, 5), weights({.frozen = true}, 1)) < 1e-10);
  CHECK(relative_error(weights({}, 2), weights({.group = 6}, 1)) < 1e-10);
  CHECK(relative_error(weights({}, 2), weights({}, 1)) > 1e-4);
}

TEST_CASE("statistics are refused where workers do not see a batch together") {
  Run run{Layers(Sequential{Input{3}, Linear{4}, Named{"norm", BatchNorm{}}, Linear{2}})};
  check_throws<Error>([&] { run.on(2, Hybrid<>{.scheme = Scheme::slices}); },
                      {"layer norm (BatchNorm)", "in several passes"});
  check_throws<Error>([&] { run.on(2, DataParallel<AsynchronousServer>{}); }, {"do not wait"});
  run.parameters.frozen = {"norm"};
  check_equal(run.on(2, Hybrid<>{.scheme = Scheme::slices}), run.alone());
}

TEST_CASE("frozen parameters stay as they are, and exempt ones do not decay") {
  const auto data = random_samples(small_resnet.input_shape(), 5, 6);
  launch({.workers = 2}, [&](Group& world) {
    const auto changed = [&](const ParameterOptions& options, double decay) {
      auto trainer =
          make_trainer<ModelParallel<>, Cpu<double>>(world, small_resnet, SoftmaxCrossEntropy{},
                                                     Sgd{0.1, 0.9, decay}, {.parameters = options});
      std::map<std::string, Tensor<double>> values;
      trainer.step(data);
      for (const std::string& name : names_of(trainer))
        values[name] = trainer.parameters().get(name);
      return values;
    };
    auto fresh = make_trainer<DataParallel<>, Cpu<double>>(world, small_resnet,
                                                           SoftmaxCrossEntropy{}, Sgd{});
    for (const auto& [name, values] : changed({.frozen = {"*", "!fc", "!*.conv2"}}, 0.1)) {
      INFO(name);
      const bool learns = name.starts_with("fc.") || name.ends_with("conv2.weight");
      CHECK((values == fresh.parameters().get(name)) != learns);
    }
    const auto without_decay = changed({}, 0);
    for (const auto& [name, values] :
         changed({.without_decay = {"body.0"}, .decays_biases = false}, 0.1)) {
      INFO(name);
      const bool exempt = name.starts_with("body.0.") || values.shape().rank() == 1;
      CHECK((values == without_decay.at(name)) == exempt);
    }
    check_throws<Error>([&] { changed({.frozen = {"bod"}}, 0); },
                        {"no parameter fits the pattern bod", "fc.bias"});
  });
}

TEST_CASE("parameters are named as in PyTorch and torchvision") {
  static_assert(models::resnet18().parameter_count() == 11'689'512);
  CHECK(models::resnet50().parameter_count() == 25'557'032);
  const Layers resnet(models::resnet50());
  std::set<std::string> names;
  for (const LayerInfo& layer : resnet.layers()) {
    for (const ParameterSpec& spec : layer.parameters) names.insert(layer.name_of(spec));
  }
  CHECK(names.size() == 267);
  for (const char* name :
       {"conv1.weight", "layer1.0.downsample.1.running_var", "layer3.5.bn3.bias", "fc.bias"})
    CHECK(names.contains(name));

  const Linear plain{2, false};
  on_one_worker([&](Group& world) {
    const Run run{Layers(Sequential{Input{2}, Sequential{ReLU{}, plain},
                                    Residual{Sequential{Named{"a", plain}}, plain},
                                    Concat{Identity{}, plain}, Named{"head", plain}})};
    CHECK(names_of(run.make(world, DataParallel<>{})) ==
          std::vector<std::string>{"0.1.weight", "1.a.weight", "1.downsample.weight", "2.1.weight",
                                   "head.weight"});
  });
}

TEST_CASE("a name that was made at run time is kept") {
  std::string name = "a_name_from_the_heap";
  const Sequential net{Input{2}, Named{name, Linear{2, false}}};
  name.assign(121, 'x');
  on_one_worker([&](Group& world) {
    CHECK(names_of(Run{Layers(net)}.make(world, DataParallel<>{})) ==
          std::vector<std::string>{"a_name_from_the_heap.weight"});
  });
  check_throws<Error>([&] { return Named{name, ReLU{}}; }, {"120 bytes"});
}

TEST_CASE("blocks that do not fit are refused, by name") {
  const auto refuses = [](const auto& part, std::initializer_list<std::string_view> words) {
    check_throws<ShapeError>(
        [&] { const Layers layers(Sequential{Input{2, 4, 4}, Named{"block", part}}); }, words);
  };
  refuses(Residual{Conv2d{3, 1}}, {"layer block (Sum) on [3, 4, 4]", "[2, 4, 4]"});
  refuses(Concat{Identity{}, Conv2d{3, 2}}, {"layer block (Concat)", "[3, 3, 3]"});
  refuses(Sequential{ReLU{}, Conv2d{3, 5}}, {"layer block.1 (Conv2d)", "larger"});
  refuses(Sequential{Input{3}, ReLU{}}, {"takes [3] is given [2, 4, 4]"});
  refuses(Sequential{Named{"a", BatchNorm{}}, Named{"a", BatchNorm{}}}, {"two layers", "block.a"});
  refuses(Wasteful{}, {"nothing uses", "block.unused"});
  check_throws<ShapeError>([] { const Layers layers(Sequential{ReLU{}}); },
                           {"starts with an Input"});
}

TEST_CASE("integer inputs are checked as they are read") {
  const auto predict = [](const auto& net, double value) {
    on_one_worker([&](Group& world) {
      const Tensor<double> inputs({2, 1}, {0, value});
      CHECK(Run{Layers(net)}.make(world, DataParallel<>{}).predict(inputs)(1, 0) == value);
    });
  };
  const auto net = Sequential{Input{1}, Counts{{}, 7}};
  predict(net, 6);
  for (const double wrong : {7.0, -1.0, 2.5, double{NAN}})
    check_throws<Error>([&] { predict(net, wrong); }, {"sample 1", "from 0 to 6"});
  check_throws<ShapeError>([&] { predict(Sequential{Input{1}, ReLU{}, Counts{{}, 7}}, 0); },
                           {"the network's input"});
  check_throws<ShapeError>([&] { predict(Sequential{Input{1}, Counts{{}, Index{1} << 54}}, 0); },
                           {"tells only"});
}

TEST_CASE("augmentation is the same on any number of workers, read ahead or not, and read once") {
  const auto plain = random_samples(cnn.input_shape(), 5, 23);
  std::vector<std::atomic<int>> reads(23);
  const auto weights = [&](const auto& data, int workers) {
    std::vector<double> all;
    launch({.workers = workers}, [&](Group& world) {
      auto trainer =
          make_trainer<Hybrid<>, Cpu<double>>(world, cnn, SoftmaxCrossEntropy{}, Sgd{.lr = 0.1},
                                              {.gradients = {workers}, .readers = workers});
      trainer.fit(data, {.epochs = 2, .batch = 7},
                  OnStep{[&](const Progress&) { trainer.evaluate(data, {.batch = 9}); }});
      std::vector<double> own = all_weights(trainer);
      for (const double output : trainer.predict(data, {.batch = 5})) own.push_back(output);
      if (world.rank() == 0) all = own;
    });
    return all;
  };
  const std::vector<double> expected = weights(Noisy{plain, &reads}, 1);
  CHECK(relative_error(weights(plain, 1), expected) > 1e-4);
  for (const int workers : {1, 3})
    CHECK(relative_error(weights(SlowlyNoisy{{plain, &reads}}, workers), expected) < 1e-10);
  for (const std::atomic<int>& count : reads) CHECK(count == 3 * 2);
  reads[11] = -100;
  check_throws<FileError>([&] { weights(SlowlyNoisy{{plain, &reads}}, 3); }, {"a corrupt sample"});
}

TEST_CASE("several threads read a batch that is sent in parts") {
  const auto net = Sequential{Input{700'000}, ReLU{}};
  const auto inputs = Tensor<double>::uniform({7, 700'000}, Random(1));
  on_one_worker([&](Group& world) {
    const auto outputs = make_trainer<DataParallel<>, Cpu<double>>(
                             world, net, SoftmaxCrossEntropy{}, Sgd{}, {.readers = 2})
                             .predict(inputs);
    CHECK(std::equal(inputs.begin(), inputs.end(), outputs.begin(),
                     [](double x, double y) { return y == std::max(x, 0.0); }));
  });
}

}  // namespace test_of_plan_blocks
