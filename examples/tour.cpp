// The snippets of the manual, as one program that runs in a second. A test checks that every C++
// block in README.md and docs/ stands in a file of this folder.

#include <array>
#include <iostream>
#include <vector>

#include <dlpar/dlpar.hpp>
#include <dlpar/io.hpp>

using namespace dlpar;

namespace {

void require(bool condition, const char* what) {
  if (!condition) throw Error(what);
}

void primitives() {
  Tensor<float> a({2, 3}, {1, 2, 3, 4, 5, 6});
  Tensor<float> c = gemm(a, a.view().transpose());  // [2, 2]
  gemm(a, a.view().transpose(), c, {.alpha = 2, .beta = 1});
  as_eigen(c).diagonal().setZero();  // no copy

  const auto images = Tensor<float>::uniform({8, 4, 32, 32}, Random(1));
  const auto filters = Tensor<float>::uniform({6, 2, 3, 5}, Random(2));
  const Conv2dOptions how{.stride = 2, .padding = {1, 2}, .groups = 2};
  const auto maps = conv2d(images, filters, how);  // [8, 6, 16, 16]
  const auto dx = conv2d_input_gradient(images.shape(), filters, maps, how);
  const auto dw = conv2d_weight_gradient(images, filters.shape(), maps, how);

  require(c(0, 0) == 0 && c(0, 1) == 96, "gemm");
  require(maps.shape() == Shape{8, 6, 16, 16} && dx.shape() == images.shape(), "conv2d");
  require(dw.shape() == filters.shape(), "conv2d_weight_gradient");
}

void one_step() {
  // clang-format off
  constexpr auto net = Sequential{Input{1, 8, 8},
      Conv2d{.channels = 4, .kernel = 3}, ReLU{}, Flatten{}, Linear{32}, ReLU{}, Linear{10}};
  // clang-format on
  launch({.workers = 2}, [&](Group& world) {
    auto trainer = make_trainer<Hybrid<>, Cpu<float>>(world, net, SoftmaxCrossEntropy{}, Sgd{},
                                                      {.communication = {Overlap::on}});
    if (world.rank() == 0) std::cout << net.summary() << '\n' << trainer.program(16);
  });
}

void collectives() {
  launch({.workers = 3}, [](Group& world) {
    std::vector<double> values(1000, world.rank());
    Ring::all_reduce(world, values);  // 0 + 1 + 2 everywhere
    Butterfly::all_reduce(world, values, [](double a, double b) { return std::max(a, b); });
    require(values.back() == 3, "all_reduce");
  });
}

void uneven_blocks(Group& world) {
  const UnevenPartition blocks({5, 0, 2});
  const std::vector<int> own(blocks[world.rank()].size(), world.rank());
  std::vector<int> all(blocks.elements());
  gather(world, own, all, blocks);  // on rank 0: 0 0 0 0 0 2 2
  require(all.back() == (world.rank() == 0 ? 2 : 0), "gather");
}

void servers(Group& world, const ArrayDataset<float, Index>& data) {
  const auto net = Sequential{Input{8}, Linear{2}};
  const DataParallel plan{AsynchronousServer({.servers = 1, .staleness = 2})};
  auto trainer = make_trainer<Cpu<float>>(plan, world, net, SoftmaxCrossEntropy{}, Sgd{.lr = 0.5});
  trainer.fit(data, {.epochs = 10});
  require(trainer.evaluate(data).accuracy() > 0.9, "servers");
}

void grid(Group& world, const ArrayDataset<float, Index>& data) {
  const auto net = Sequential{Input{8}, Linear{2}};
  const Hybrid<Ring> plan{.scheme = Scheme::slices, .group_size = 2, .sharding = Sharding::state};
  auto trainer = make_trainer<Cpu<float>>(plan, world, net, SoftmaxCrossEntropy{}, AdamW{},
                                          {.gradients = {.micro_batches = 2, .clip_norm = 1}});
  const double before = trainer.step(data).loss();
  require(trainer.step(data).loss() < before, "grid");
}

void variable_batch(Group& world, const ArrayDataset<float, Index>& data) {
  const auto net = Sequential{Input{8}, Linear{2}};
  const Hybrid<> plan{.scheme = Scheme::take_turns, .variable_batch = VariableBatch{}};
  const auto sgd = scale_linearly(KrizhevskySgd{.lr = 0.01}, world.size());
  auto trainer = make_trainer<Cpu<float>>(plan, world, net, IndependentLogistic{}, sgd);
  trainer.fit(data,
              {.epochs = 20, .batch = Index{32} * world.size(), .schedule = QuarterlyDecay{}});
  require(trainer.evaluate(data).accuracy() > 0.9, "variable batch");
}

/// Whether the first of 8 numbers is positive.
ArrayDataset<float, Index> make_data() {
  auto inputs = Tensor<float>::uniform({1000, 8}, Random(3));
  Tensor<Index> labels({1000});
  for (Index i = 0; i < 1000; ++i) labels(i) = inputs(i, 0) > 0 ? 1 : 0;
  return {std::move(inputs), std::move(labels)};
}

void training(Group& world, const ArrayDataset<float, Index>& data, Index width) {
  const auto net = Sequential{Input{8}, Linear{width}, ReLU{}, Dropout{0.1}, Linear{2}};
  auto trainer = make_trainer<DataParallel<Butterfly>, Cpu<float>>(
      world, net, SoftmaxCrossEntropy{}, Sgd{.lr = 0.1, .momentum = 0.9}, {.seed = 42});

  const auto train = data.slice({0, 800});
  const auto validation = data.slice({800, 1000});
  const OnEpoch stop_when_good{[&](const Progress&) {
    return trainer.evaluate(validation).accuracy() > 0.97 ? Control::stop : Control::proceed;
  }};
  const WarmUp schedule{.steps = 20, .then = CosineDecay{}};
  trainer.fit(train, {.epochs = 20, .batch = 64, .schedule = schedule}, stop_when_good);

  const Metrics before_update = trainer.step(data.slice({0, 64}));
  const Tensor<float> logits = trainer.predict(data);  // [1000, 2]
  const Tensor<float> weight = trainer.parameters().get("0.weight");

  require(before_update.accuracy() > 0.9, "fit");
  require(logits.shape() == Shape{1000, 2} && weight.shape() == Shape{width, 8}, "shapes");
}

template <Backend B>
struct SquareStage final : Stage<B> {
  explicit SquareStage(B& worker_backend) : backend(worker_backend) {}

  void forward(const Pass<B>& pass) override {
    const auto x = pass.input;
    const auto y = pass.output;
    backend.for_each(std::ssize(x), [=](Index i) { y[i] = x[i] * x[i]; });
  }

  void backward(const Pass<B>& pass) override {
    const auto x = pass.input;
    const auto dy = pass.output_gradient;
    const auto dx = pass.input_gradient;
    backend.for_each(std::ssize(dx), [=](Index i) { dx[i] = 2 * x[i] * dy[i]; });
  }

  B& backend;
};

struct Square {
  static constexpr std::string_view name = "Square";
  static constexpr Divisible divisible = Divisible::channelwise;

  static constexpr Shape output_shape(const Shape& input) { return input; }

  template <Backend B>
  std::unique_ptr<Stage<B>> make_stage(const StageSetup<B>& setup) const {
    return std::make_unique<SquareStage<B>>(setup.backend);
  }
};

struct DenseBlock {
  Index layers = 0;
  Index growth = 0;

  template <class W>
  constexpr Node wire(const W& wiring, const Node& input) const {
    Node all = input;
    for (Index i = 0; i < layers; ++i)
      all = wiring.concatenate(all, wiring.add(i, Sequential{Linear{growth}, Tanh{}}, all));
    return all;
  }
};

void blocks() {
  // clang-format off
  constexpr Conv2d conv{.channels = 16, .kernel = 3, .padding = 1, .bias = false};
  constexpr auto net = Sequential{Input{3, 8, 8},
      Named{"stem", conv},
      Residual{Sequential{BatchNorm{}, ReLU{}, conv}},
      Concat{Identity{}, Sequential{conv, GELU{}}},
      GlobalAvgPool{}, Named{"head", Linear{10}}};
  // clang-format on
  static_assert(net.output_shape() == Shape{10});
  require(check_layer(DenseBlock{3, 2}, {4}).passed, "a block");
}

void long_run(const ArrayDataset<float, Index>& data, const std::filesystem::path& folder) {
  const auto net = Sequential{Input{8}, Linear{2}};
  const auto train = data.slice({0, 800});
  const auto validation = data.slice({800, 1000});
  const StopRequest stop = StopRequest::on_signals();
  launch({.workers = 2}, [&](Group& world) {
    auto trainer = make_trainer<Hybrid<>, Cpu<float>>(world, net, SoftmaxCrossEntropy{}, AdamW{});
    io::TensorBoardLog log(folder / "logs");
    const auto validate = [&](const Progress& now) {
      const double loss = trainer.evaluate(validation).loss();
      log.add(now, "validation/loss", loss);
      return loss;
    };
    const auto checkpoints = io::checkpoints(trainer, folder / "run.safetensors", 100);
    const Progress end =
        trainer.fit(train, {.epochs = 30, .checkpoints = checkpoints, .stop = stop}, log,
                    EarlyStopping{.score = validate, .patience = 3});
    if (end.reason != StopReason::request)
      io::save_model(trainer, folder / "model.safetensors", {.class_names = {"no", "yes"}});
  });

  const auto model = io::load_model<Cpu<float>>(net, folder / "model.safetensors");
  const Tensor<float> logits = model.predict(validation);
  const std::string& answer = model.info().class_names[logits(0, 1) > logits(0, 0) ? 1 : 0];
  require(answer == "yes" || answer == "no", "a model");
}

void own_layer() {
  const GradientCheck check = check_layer(Square{}, {3, 8, 8});
  if (!check) throw Error(check.worst);

  constexpr Elementwise cube{[](auto x) { return x * x * x; }, [](auto x) { return 3 * x * x; }};
  if (!check_layer(cube, {5})) throw Error("that is not the derivative of a cube");
}

}  // namespace

int main() {
  primitives();
  one_step();
  collectives();
  own_layer();
  blocks();
  const auto data = make_data();
  std::string folder = std::filesystem::temp_directory_path() / "dlpar-tour-XXXXXX";
  require(mkdtemp(folder.data()) != nullptr, "a temporary folder");
  long_run(data, folder);
  std::filesystem::remove_all(folder);
  launch({.workers = 3}, [&](Group& world) {
    training(world, data, 32);
    uneven_blocks(world);
    servers(world, data);
  });
  launch({.workers = 4}, [&](Group& world) {
    grid(world, data);
    variable_batch(world, data);
  });
  std::cout << "every snippet ran\n";
}
