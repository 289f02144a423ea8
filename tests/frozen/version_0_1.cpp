// Written against dlpar 0.1, with most of what docs/reference.md lists. Never change it.
// Its argument is tests/fixtures/files.

#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <filesystem>
#include <iostream>
#include <memory>
#include <string>
#include <vector>

#include <dlpar/comm.hpp>
#include <dlpar/dlpar.hpp>
#include <dlpar/images.hpp>
#include <dlpar/io.hpp>
#include <dlpar/perf.hpp>
#include <dlpar/perf_io.hpp>
#include <dlpar/perf_networks.hpp>
#include <dlpar/tune.hpp>
#include <dlpar/tune_io.hpp>

#define EXPECT(...) expect(static_cast<bool>(__VA_ARGS__), #__VA_ARGS__)

using namespace dlpar;
namespace fs = std::filesystem;

namespace {

using Exact = Cpu<double>;

static_assert(DLPAR_VERSION_MAJOR > 0 || DLPAR_VERSION_MINOR >= 1);

void expect(bool holds, const char* claim) {
  if (!holds) throw std::logic_error(std::string("not so: ") + claim);
}

template <std::derived_from<Error> Failure>
bool throws(const std::function<void()>& work) {
  try {
    work();
  } catch (const Failure&) {
    return true;
  }
  return false;
}

bool near(const Tensor<double>& a, const Tensor<double>& b) {
  return a.shape() == b.shape() &&
         std::equal(a.begin(), a.end(), b.begin(),
                    [](double x, double y) { return std::abs(x - y) < 1e-9; });
}

// Parts of the user's own.

template <Backend B>
struct GainStage final : Stage<B> {
  explicit GainStage(const StageSetup<B>& setup)
      : backend(setup.backend), gain(setup.parameters[0]), width(setup.outputs.size()) {}

  Needs prepare(const Workload& workload) override {
    return {.saved = 0,
            .forward_scratch = 0,
            .backward_scratch = 0,
            .reads_input = workload.mode == Mode::training,
            .reads_output = false};
  }

  void forward(const Pass<B>& pass) override {
    const ConstValues<B> x = pass.input;
    const Values<B> y = pass.output;
    backend.for_each_cell(Stack{1, pass.samples, width}, [x, y, g = gain.values](Cell c) {
      y[c.index] = g[c.column] * x[c.index];
    });
  }

  void backward(const Pass<B>& pass) override {
    const auto dy = pass.output_gradient;
    if (!gain.gradient.empty()) {
      const auto term = [x = pass.input, dy](Cell c) {
        return std::array{x[c.index] * dy[c.index]};
      };
      backend.sum_columns({1, pass.samples, width}, term, gain.gradient);
    }
    backend.for_each(std::ssize(pass.input_gradient),
                     [dx = pass.input_gradient, dy, g = gain.values, n = width](Index i) {
                       dx[i] = g[i % n] * dy[i];
                     });
  }

  B& backend;
  const Parameter<B>& gain;
  Index width;
};

struct Gain {
  static constexpr std::string_view name = "Gain";
  static constexpr Divisible divisible = Divisible::channelwise;

  static constexpr Shape output_shape(const Shape& input) {
    if (input.rank() != 1) throw ShapeError("it needs a flat input");
    return input;
  }
  static constexpr Index flops(const Shape& input) { return input.elements(); }
  static constexpr std::vector<ParameterSpec> parameters(const Shape& input) {
    return {{.name = "gain",
             .shape = input,
             .fan_in = 100,
             .role = ParameterRole::plain,
             .groups = 1,
             .initial = 1,
             .change = Change::by_optimizer}};
  }
  template <Backend B>
  std::unique_ptr<Stage<B>> make_stage(const StageSetup<B>& setup) const {
    return std::make_unique<GainStage<B>>(setup);
  }
};

struct Widened {
  template <class W>
  constexpr Node wire(const W& wiring, const Node& input) const {
    const Node more = wiring.add("more", Linear{input.shape[0]}, input);
    return wiring.concatenate(wiring.sum(wiring.add(Tanh{}, more), input), input);
  }
};

struct AbsoluteError {
  template <class Scalar>
  using Target = Scalar;

  static Shape target_shape(const Shape& output) { return output; }

  template <Backend B>
  void evaluate(B& backend, const LossPass<B, typename B::Scalar>& pass) const {
    using T = typename B::Scalar;
    const auto error = [=](Index i) { return pass.output[i] - pass.targets[i]; };
    backend.reduce_rows(
        pass.width, [=](Index n, Index i) { return std::abs(error(n * pass.width + i)); },
        std::plus{}, T{}, pass.losses);
    backend.for_each(pass.samples, [=](Index n) { pass.ranks[n] = 1; });
    backend.for_each(std::ssize(pass.gradient),
                     [=](Index i) { pass.gradient[i] = std::copysign(pass.scale, error(i)); });
  }
};

struct Averaged {
  static constexpr std::string_view name = "Averaged";
  static constexpr int state_count() { return 1; }

  template <Backend B>
  void update(B& backend, const Update<B>& piece) const {
    backend.for_each(std::ssize(piece.weights), [=](Index i) {
      piece.state[0][i] = (piece.state[0][i] + piece.gradient[i]) / 2;
      piece.weights[i] -= 0.05 * piece.lr_factor * piece.state[0][i];
    });
  }
};

struct Line {
  static constexpr bool reads_slowly = true;
  static Index size() { return 32; }
  static Shape input_shape() { return {1}; }
  static Shape target_shape() { return {1}; }
  static double x(Index sample) { return static_cast<double>(sample) / 32; }
  static void read_input(Index sample, std::span<double> input) { input[0] = x(sample); }
  static void read_target(Index sample, std::span<double> target) { target[0] = 2 * x(sample); }
};

struct CountsEpochs {
  int epochs = 0;
  void on_epoch(const Progress& /*progress*/) { ++epochs; }
  std::string save_state() const { return std::to_string(epochs); }
  void load_state(const std::string& state) { epochs = std::stoi(state); }
};

struct Star : Policy<Star> {
  static constexpr std::string_view name = "star";

  static void run(Group& group, const AllReduce& call) {
    if (group.rank() > 0) group.send(0, call.values);
    for (int peer = 1; peer < group.size() && group.rank() == 0; ++peer)
      group.receive(peer, call.values, call.reduce);
    group.flush();
    OneToAll::delegate(group, Broadcast{call.values, 0});
  }
  static constexpr Traffic cost(Collective collective, int ranks, Index bytes) {
    return Policy::cost(collective == Collective::all_reduce ? Collective::broadcast : collective,
                        ranks, bytes);
  }
};

struct LastLayerByOutputs {
  Star policy = {};

  static Arrangement arrange(std::span<const LayerInfo> layers) {
    Arrangement all{.placements = std::vector(layers.size(), Placement::by_samples)};
    if (layers.back().name == "Linear") all.placements.back() = Placement::by_outputs;
    return all;
  }
};

static_assert(Layer<Gain> && Block<Widened> && LossFor<AbsoluteError, Exact> &&
              OptimizerFor<Averaged, Exact> && DatasetOf<Line, double, double> &&
              InputsOf<Line, double> && Callback<CountsEpochs> && Communicator<Star> &&
              Plan<LastLayerByOutputs> && Backend<Cpu<float>>);

// clang-format off
constexpr auto cnn = Sequential{Input{2, 8, 8},
    Named{"stem", Conv2d{.channels = 4, .kernel = {3, 3}, .stride = 1, .padding = 1, .dilation = 1,
                         .groups = 2, .bias = false}},
    BatchNorm{.group = 0, .frozen = false, .momentum = 0.1, .eps = 1e-5}, ReLU{},
    Residual{Sequential{Conv2d{4, 1}, GELU{}}},
    Concat{Identity{}, LocalResponseNorm{.size = 3, .alpha = 1e-4, .beta = 0.75, .k = 1}},
    MaxPool2d{.kernel = 2, .stride = 2, .padding = 0}, AvgPool2d{2}, Flatten{}, LayerNorm{.eps = 1e-5},
    Dropout{.p = 0.1}, Linear{.features = 6, .bias = true}, Sigmoid{}, Gain{}, Widened{}, Linear{3}};
// clang-format on
static_assert(cnn.output_shape() == Shape{3} && cnn.input_shape().elements() == 128);
static_assert(cnn.parameter_count() == 413 && cnn.flops() > 0);

ArrayDataset<double, Index> pictures() {
  Tensor<Index> labels({24});
  for (Index i = 0; i < labels.size(); ++i) labels(i) = Random(1).fork(2).below(3, i);
  return {Tensor<double>::uniform(cnn.input_shape().batched(24), Random(3)), labels};
}

void tensors() {
  const Tensor<double> a({2, 3}, {1, 2, 3, 4, 5, 6});
  Tensor<double> c = gemm(a, a.view().transpose());
  gemm(a, a.view().transpose(), c, GemmOptions{.alpha = 2, .beta = 1, .backend = {.threads = 2}});
  EXPECT(c == Tensor<double>({2, 2}, {42, 96, 96, 231}) && as_eigen(c).trace() == 273);
  EXPECT(as_view(as_eigen(c))(1, 0) == 96 && a.view().slice(1, Range{1, 3})[1](0) == 5);
  EXPECT(TensorView<const double>::column_major(a.data(), {3, 2})(2, 0) == 3);
  EXPECT(a.view().reshape({6}).contiguous() && throws<ShapeError>([&] { gemm(a, a); }));

  const auto images = Tensor<double>::uniform({1, 2, 6, 6}, Random(1));
  const auto filters = Tensor<double>::uniform({4, 1, 3, 3}, Random(2));
  const CpuOptions cpu{
      .threads = 1, .convolution = ConvolutionAlgorithm::direct, .isa = supported_isas().front()};
  const Conv2dOptions how{.stride = 2, .padding = 1, .dilation = 1, .groups = 2, .backend = cpu};
  const auto maps = conv2d(images, filters, how);
  EXPECT(maps == conv2d(images, filters, Tensor<double>({4}), how));
  EXPECT(conv2d_input_gradient(images.shape(), filters, maps, how).shape() == images.shape());
  EXPECT(conv2d_weight_gradient(images, filters.shape(), maps, how).shape() == filters.shape());
  EXPECT(name_of(Isa::portable) == "portable");

  Exact backend;
  Tensor<double> weights({1}, {1});
  Sgd{.lr = 0.5}.update(backend, Update<Exact>{.weights = weights, .gradient = weights});
  EXPECT(weights(0) == 0.5);
}

template <Communicator... Policies>
void collectives(Group& world) {
  const auto sum = [&]<class P>(const P& /*policy*/) {
    std::array values{1, 2, 3};
    P::all_reduce(world, values);
    EXPECT(values[2] == 9 && P::critical_path(Collective::all_reduce, 3, 12).messages > 0);
  };
  (sum(Policies{}), ...);

  std::vector values(3, world.rank());
  const Traffic before = world.sent();
  Ring::reduce_scatter(world, values, Partition{3, world.size()},
                       [](int a, int b) { return std::max(a, b); });
  Ring::all_gather(world, values, Partition{.count = 3, .parts = 3, .width = 1});
  Tree::broadcast(world, values, 1);
  EXPECT(values == std::vector(3, 2) && (world.sent() - before).bytes > 0);

  const UnevenPartition blocks({2, 0, 1});
  std::vector own(blocks[world.rank()].size(), -1);
  scatter(world, values, own, blocks, 2);
  gather(world, own, values, blocks);
  EXPECT(values == std::vector(3, 2));
  EXPECT(world.split(world.rank() % 2).size() == 2 - world.rank() % 2);
  EXPECT(world.processes() == 1 && world.local_rank() == world.rank());
  const CommunicatorCheck check =
      check_communicator<Star>(world, {.tolerance = 1e-6, .cost = true});
  EXPECT(check && check.problem.empty());
  world.barrier();
}

Tensor<double> train(const AnyPlan& plan, int workers) {
  Tensor<double> result;
  launch({.workers = workers}, [&](Group& world) {
    const TrainerOptions<Exact> options{
        .seed = 1,
        .backend = {},
        .communication = {.overlap = Overlap::on, .bucket_bytes = 256},
        .gradients = {.micro_batches = 2, .clip_norm = 1},
        .top_k = 2,
        .readers = 1,
        .parameters = {.frozen = {"stem"}, .without_decay = {"*.gain"}, .decays_biases = false}};
    Trainer<Exact> trainer = make_trainer<Exact>(
        plan, world, cnn, SoftmaxCrossEntropy{.label_smoothing = 0.1},
        Sgd{.lr = 0.1, .momentum = 0.9, .weight_decay = 1e-3, .nesterov = true}, options);
    const auto data = pictures();
    const RateSchedule schedule =
        WarmUp{.steps = 2, .first = 0.1, .then = CosineDecay{.last = 0.1}};
    const Progress end =
        trainer.fit(Augmented(data, {.flip = true, .shift = 1}, {.mean = 0.1, .deviation = 2}),
                    {.epochs = 2, .batch = 12, .shuffle = true, .schedule = schedule});
    EXPECT(end.step == 4 && end.samples == 48 && end.this_epoch.samples == 24);
    const Metrics step = trainer.step(Batch{data.inputs(), data.targets()}, 0.5);
    const Metrics all = trainer.evaluate(data.slice({0, 10}), {.batch = 4});
    EXPECT(step.loss() > 0 && all.top_k_accuracy() >= all.accuracy() && all.samples == 10);
    EXPECT(trainer.steps() == 5 && trainer.memory_bytes() > 0 && trainer.gradient_norm() > 0);

    Parameters<Exact> parameters = trainer.parameters();
    const ParameterInfo first = parameters.list().front();
    EXPECT(first.name == "stem.weight" && !first.trained && first.shape == Shape{4, 1, 3, 3});
    parameters.set("12.gain", parameters.optimizer_state("12.gain", 0));
    EXPECT(parameters.get("12.gain") == parameters.optimizer_state("12.gain"));
    const Tensor<double> logits = trainer.predict(InputBatch(data.inputs()));
    if (trainer.group().rank() == 0) result = logits;
  });
  return result;
}

void plans() {
  const Tensor<double> alone = train(DataParallel<>{}, 1);
  EXPECT(near(alone, train(DataParallel<Butterfly>{.sharding = Sharding::gradients}, 2)));
  EXPECT(near(alone, train(ModelParallel<Ring>{.group_size = 2, .sharding = Sharding::state}, 4)));
  EXPECT(near(alone, train(Hybrid<>{.scheme = Scheme::slices, .cut = std::nullopt}, 2)));
  EXPECT(near(alone, train(LastLayerByOutputs{}, 2)));
  const ParameterServer server(ParameterServerOptions{.servers = 1});
  EXPECT(near(alone, train(AnyPlan(DataParallel<>{}).with_policy(server), 3)));

  const Sequential net{Input{2, 8, 8}, GlobalAvgPool{}, Linear{3}};
  launch({.workers = 2}, [&](Group& world) {
    const auto fit = [&](const AnyPlan& plan, const auto& optimizer, const RateSchedule& schedule) {
      auto trainer = make_trainer<Exact>(plan, world, net, IndependentLogistic{}, optimizer);
      const double before = trainer.evaluate(pictures()).loss();
      trainer.fit(pictures(), {.epochs = 4, .batch = 8, .schedule = schedule});
      EXPECT(trainer.evaluate(pictures()).loss() < before);
    };
    const KrizhevskySgd sgd{.lr = 0.01, .momentum = 0.9, .weight_decay = 0, .decays_biases = true};
    fit(Hybrid<>{.scheme = Scheme::take_turns,
                 .variable_batch = VariableBatch{.lr_factor = 0.5, .decay_factor = 1}},
        scale_linearly(sgd, 2), QuarterlyDecay{.last = 0.1});
    fit(DataParallel<ButterflyMixing>{}, scale_by_square_root(sgd, 2),
        StepDecay{.epochs = 2, .factor = 0.5});
    fit(DataParallel{AsynchronousServer(AsynchronousServerOptions{.servers = 0, .staleness = 1})},
        sgd, ConstantRate{});
    fit(DataParallel<>{},
        Lars{.lr = 1, .momentum = 0.9, .weight_decay = 0, .trust = 0.01, .adapts_biases = true},
        [](const SchedulePoint& at) { return at.step < at.steps && at.epoch < 2 ? 1 : 0.5; });
  });
}

void own_parts() {
  const GradientCheck check = check_layer(Gain{}, {5}, {.batch = 2, .probes = 4});
  expect(check.passed && check.error < 1e-6, check.worst.c_str());
  EXPECT(check_gradients(Sequential{Input{2}, Widened{}}, {.probes = 2, .tolerance = 1e-5}));
  launch({.workers = 2}, [](Group& world) {
    auto trainer = make_trainer<DataParallel<Star>, Exact>(world, Sequential{Input{1}, Linear{1}},
                                                           AbsoluteError{}, Averaged{});
    const OnEpoch until_good{[](const Progress& now) {
      return now.this_epoch.loss() < 0.1 ? Control::stop : Control::proceed;
    }};
    EXPECT(trainer.fit(Line{}, {.epochs = 200, .batch = 8}, until_good).reason ==
           StopReason::callback);
  });
}

void regression(const fs::path& folder) {
  std::string rows = "id;x;y\n";
  for (int i = 0; i < 20; ++i)
    rows += "a;" + std::to_string(i % 4) + ';' + std::to_string(i % 4) + '\n';
  io::save_text(folder / "table.csv", rows);
  const io::CsvOptions columns{.targets = {"y"}, .ignore = {0}, .missing = 0, .separator = ';'};
  const auto table = io::read_csv_regression<double>(folder / "table.csv", columns);
  EXPECT(table.feature_names()[0] == "x" && table.target_names()[0] == "y");
  EXPECT(io::read_csv_classification(folder / "table.csv", columns).class_names().size() == 4);
  const auto data = split(table, 0.25, 1);
  EXPECT(data.validation.samples().size() == 5 && Subset(table, {0, 1}).size() == 2);

  const Sequential net{Input{table.input_shape()}, Linear{1}};
  const auto run = [&](const std::string& name, int workers, Index last_step) {
    launch({.workers = workers}, [&](Group& world) {
      const AdamW adam{.lr = 0.1, .beta1 = 0.9, .beta2 = 0.99, .eps = 1e-4, .weight_decay = 0};
      Trainer<Exact, double> trainer = make_trainer<Hybrid<>, Exact>(
          world, net, MeanSquaredError{}, adam, {.traced_steps = {0, 100}});
      const StopRequest stop;
      io::CsvLog log(folder / (name + ".csv"), 1);
      CountsEpochs counter;
      const auto score = [&](const Progress& now) {
        log.add(now, "validation", trainer.evaluate(data.validation).loss());
        return -static_cast<double>(now.epoch);
      };
      const Progress end = trainer.fit(
          data.train,
          {.epochs = 4,
           .batch = 5,
           .checkpoints = io::checkpoints(trainer, folder / (name + ".run"), 2),
           .stop = stop},
          log, io::TensorBoardLog(folder / "board", 5), counter, std::optional<ProgressBar>(),
          EarlyStopping{.score = score, .patience = 2, .least_gain = 0, .on_best = {}},
          OnStep{[&](const Progress& now) {
            if (now.step == last_step) stop.make();
          }});
      EXPECT(stop.is_made() ? end.reason == StopReason::request : counter.epochs == 4);
      io::save_model(trainer, folder / name, {.class_names = {}, .notes = {{"unit", "m"}}});
      io::save_trace(trainer, folder / "trace.json");
      io::save_checkpoint(trainer, folder / "by-hand");
      io::load_checkpoint(trainer, folder / "by-hand");
      io::save_weights(trainer, folder / "weights");
      const io::LoadReport report =
          io::load_weights(trainer, folder / "weights", {.partial = true});
      EXPECT(report.loaded.size() == 2 && report.missing.empty() && report.other_shape.empty() &&
             report.unused.empty());
    });
    return io::load_model<Exact>(net, folder / name);
  };
  run("broken", 2, 4);
  const Model<Exact> resumed = run("broken", 3, -1);
  const auto features =
      io::read_csv_features<double>(folder / "table.csv", {.feature_names = table.feature_names()});
  EXPECT(near(resumed.predict(features), run("whole", 1, -1).predict(table, {.batch = 3})));
  EXPECT(resumed.info() == io::read_model_info(folder / "whole") &&
         resumed.info().notes.at("unit") == "m");
  const io::Safetensors file(folder / "weights");
  EXPECT(file.read<float>("0.weight").shape() == file.entries().at("0.weight").shape &&
         file.metadata().at("format") == "pt");
  EXPECT(throws<FileError>([&] { io::require_writable(folder / "no" / "file"); }));
}

void datasets(const fs::path& files, const fs::path& folder) {
  const io::Npz arrays(files / "stored.npz");
  EXPECT(arrays.read<double>(arrays.names().at(0)).size() > 0);
  const fs::path npy = files / "fortran.npy";
  EXPECT(io::read_npy<double>(npy).shape()[0] == io::NpyDataset(npy, npy, 255).size());
  EXPECT(io::NpyInputs(npy).input_shape().rank() > 0);
  EXPECT(throws<FileError>([&] { io::read_mnist(folder, io::Split::test); }));
  EXPECT(throws<FileError>([&] { io::read_cifar10(folder, io::Split::train); }));
  io::save_text(folder / "test.bin", std::string(3074, '\1'));
  EXPECT(io::read_cifar100(folder, io::Split::test, io::CifarLabels::coarse).class_names().size() ==
         20);

  fs::create_directories(folder / "photos" / "cat");
  fs::copy_file(files / "rgb.jpg", folder / "photos" / "cat" / "1.jpg");
  const ImageTransform transform{.channels = 3,
                                 .height = 4,
                                 .width = 4,
                                 .resize = Resize::stretch,
                                 .resize_to = 6,
                                 .interpolation = Interpolation::bicubic,
                                 .mean = {0.4, 0.5, 0.6},
                                 .deviation = 0.25};
  const io::ImageFolder photos(
      folder / "photos", {.transform = transform,
                          .augmentation = {.resized_crop = true, .min_area = 0.5, .max_aspect = 2},
                          .class_names = {"dog", "cat"},
                          .skip_corrupt = true,
                          .threads = 2});
  EXPECT(photos.label(0) == 1 && photos.skipped().empty() && photos.ignored().empty());
  std::vector<float> from_file(48);
  std::vector<float> from_memory(48);
  io::ImageFiles({photos.path(0)}, transform).read_input(0, std::span(from_file));
  const Tensor<std::uint8_t> pixels = io::read_image(photos.path(0));
  preprocess(pixels.view(), ImageTransform::parse(transform.to_string()), std::span(from_memory));
  EXPECT(from_file == from_memory && ImageTransform::imagenet().output_shape()[1] == 224);
}

void planner(const fs::path& folder) {
  perf::Machine machine{.device = perf::device_named("v100"),
                        .between_nodes = perf::link_named("10Gbit"),
                        .workers_per_node = 2,
                        .inside_node = {.bytes_per_second = 1e10, .latency = 1e-5}};
  machine.device.price_per_hour = 1;
  io::save_profile(machine, folder / "profile.json");
  machine = io::read_profile(folder / "profile.json");

  const perf::Network alexnet = models::alexnet();
  EXPECT(alexnet.parameter_count() == perf::network_named("alexnet").parameter_count());
  EXPECT(models::resnet18(10, 32).flops() < models::resnet50(10, 32).flops());
  EXPECT(models::lenet().flops() < models::vgg16().flops());
  EXPECT(perf::Network(Input{3, 299, 299}, models::InceptionV3{.classes = 10}).flops() > 0);
  EXPECT(perf::Network(Input{3, 8, 8}, models::ResNetStage{.blocks = 1, .width = 4, .stride = 2})
             .layers()
             .back()
             .output == Shape{4, 4, 4});

  const perf::Job job{.batch = 256, .workers = 4, .micro_batches = 1, .optimizer_states = 1};
  const perf::Prediction step = perf::predict_step(alexnet, Hybrid<Ring>{}, machine, job);
  EXPECT(step.step_seconds >= step.compute_seconds && step.sent_bytes > 0 && step.memory_bytes > 0);
  EXPECT(step.waiting_seconds() >= 0 && step.layers.at(0).forward_seconds > 0);
  EXPECT(perf::cost_of_run(step, machine.device, 1000, 1).price > 0);
  EXPECT(perf::predict_inference(alexnet, machine.device, 1).samples_per_second() > 0);
  const std::vector<perf::Choice> ranked = perf::rank_plans(cnn, machine, {.batch = 12},
                                                            {.workers = {2},
                                                             .scaling = perf::Scaling::strong,
                                                             .goal = perf::Goal::time,
                                                             .memory_bytes = 1e9});
  EXPECT(near(train(ranked[0].plan, ranked[0].job.workers), train(DataParallel<>{}, 1)));
  EXPECT(perf::most_workers(ranked, 1e-6)->efficiency() > 0);
  EXPECT(perf::size_trials(alexnet, machine, job, 1).job.workers >= 1);

  io::save_text(folder / "net.json",
                R"({"input": [4], "layers": [{"type": "Linear", "features": 2}]})");
  EXPECT(io::read_network(folder / "net.json").network.parameter_count() == 10);
  const io::PlanReport report{.title = "Plans", .device = machine.device, .rows = ranked};
  for (const std::string& form : {report.table(), report.json(), report.html()})
    EXPECT(form.find(ranked[0].name) != std::string::npos);
  launch({.workers = 1}, [](Group& world) {
    EXPECT(throws<Error>([&] { perf::calibrate<Exact>(world, {.backend = {}, .rounds = 0}); }));
  });
}

struct Knobs {
  double lr = 0;
  double momentum = 0;
  Index width = 0;
  bool nesterov = false;
};

struct Guess {
  double lr;
  double train_to(Index resource) const { return lr / static_cast<double>(resource); }
};

struct Centre {
  static std::string name() { return "centre"; }
  static tune::Point propose(std::span<const tune::Dimension> space, Random /*random*/) {
    tune::Point point(space.size(), 0.5);
    return point;
  }
};

static_assert(tune::Trial<Guess> && !tune::SavableTrial<Guess> && tune::BlindSampler<Centre> &&
              tune::LearningSampler<tune::Bohb> && tune::Method<tune::Asha>);

void searches(const fs::path& folder) {
  const tune::Space<Knobs> space{tune::log_uniform("lr", &Knobs::lr, 1e-3, 1e-1),
                                 tune::uniform("momentum", &Knobs::momentum, 0.1, 0.9),
                                 tune::integer("width", &Knobs::width, 2, 8),
                                 tune::choice("nesterov", &Knobs::nesterov, {false, true})};
  const tune::Hyperband hyperband{.max_resource = 3, .eta = 3, .min_resource = 1, .sweeps = 1};
  const tune::Schedule schedule = hyperband.schedule();
  EXPECT(schedule.brackets[0][0] == tune::Rung{.trials = 3, .resource = 1});
  const auto data = split(pictures(), 0.5);
  const auto make = [&](const Knobs& knobs, Group& group) {
    const Sequential net{Input{2, 8, 8}, Flatten{}, Linear{knobs.width}, Linear{3}};
    return tune::TrainerTrial(
        make_trainer<DataParallel<>, Exact>(group, net, SoftmaxCrossEntropy{},
                                            Sgd{knobs.lr, knobs.momentum, 0, knobs.nesterov}),
        data.train, data.validation,
        {.fit = {.epochs = 3, .batch = 4}, .max_resource = 3, .measure = tune::Measure::loss});
  };
  launch({.workers = 2}, [&](Group& world) {
    const tune::SearchResult<Knobs> result =
        tune::search(world, space, hyperband, make,
                     {.seed = 1,
                      .sampler = tune::RandomSampler{},
                      .workers_per_trial = 2,
                      .journal = io::journal(folder / "search"),
                      .label = "frozen",
                      .watch = tune::Leaderboard{1}});
    auto winner = make(result.settings, world);
    result.restore(winner);
    EXPECT(std::abs(winner.trainer().evaluate(data.validation).loss() - result.best.loss) < 1e-9);
    const tune::History& history = result.history;
    EXPECT(history.resource_spent == schedule.total_resource() && history.is_finished &&
           history.leaders(1)[0].trial == result.best.trial && !result.best.has_failed());
    if (world.rank() == 0) io::save_search_csv(history, folder / "search.csv");
    if (world.rank() == 0) io::save_search_html(history, folder / "search.html", "A search");

    const auto best = [&](const auto& method, const tune::SearchOptions& options) {
      return tune::search(
                 world, space, method, [](const Knobs& knobs) { return Guess{knobs.lr}; }, options)
          .best;
    };
    EXPECT(
        best(tune::RandomSearch{.max_resource = 4, .trials = 2}, {.sampler = Centre{}}).point[0] ==
        0.5);
    EXPECT(best(tune::SuccessiveHalving{.max_resource = 4, .eta = 2}, {}).resource == 4);
    EXPECT(best(tune::Asha{.max_resource = 3, .trials = 9}, {.sampler = tune::Bohb{.parallel = 2}})
               .loss < 0.1);
  });
}

void failures() {
  EXPECT(throws<ShapeError>([] { return Sequential{Input{2, 2, 2}, Linear{1}}; }));
  EXPECT(throws<CommError>(
      [] { launch({.workers = 2}, [](Group& world) { world.abort("enough"); }); }));
  EXPECT(throws<DivergenceError>([] {
    launch({.workers = 1}, [](Group& world) {
      make_trainer<DataParallel<>, Exact>(world, Sequential{Input{1}, Linear{1}},
                                          MeanSquaredError{}, Sgd{.lr = 1e100})
          .fit(Line{}, {.batch = 4}, ProgressBar{});
    });
  }));
  static_assert(std::derived_from<DeviceError, Error> && std::derived_from<Error, std::exception>);
}

}  // namespace

int main(int argc, char** argv) try {
  EXPECT(argc == 2 && available_cores() >= 1 && default_workers() >= 1);
  EXPECT(!StopRequest::on_signals({SIGUSR1}).is_made());
  const fs::path folder = fs::temp_directory_path() / ("dlpar-frozen-" + std::to_string(getpid()));
  fs::create_directory(folder);
  tensors();
  launch(
      LaunchOptions{.workers = 3, .deadline = std::chrono::minutes(5), .across_processes = false},
      collectives<Automatic, Ring, Butterfly, HalvingDoubling, Tree, OneToAll, Native,
                  ParameterServer>);
  plans();
  own_parts();
  regression(folder);
  datasets(argv[1], folder);
  planner(folder);
  searches(folder);
  failures();
  fs::remove_all(folder);
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
