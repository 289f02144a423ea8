// Times each layer alone, unfused, on one core: its forward pass, each gradient by itself, and all
// three passes together, in which the gradients share their work.

#include <cstdio>
#include <functional>
#include <numeric>
#include <set>
#include <string>
#include <vector>

#include "command_line.hpp"
#include "networks.hpp"
#include "peak.hpp"

using namespace dlpar;
using detail::text;
using B = Cpu<float>;

namespace {

struct Settings {
  std::string net = "fashion";
  Index batch = 32;
  Index runs = 5;
  Index only = -1;
  bool list = false;
  bool json = false;
};

// A layer's name and arguments, which pytorch_peer.py reads.
std::string describe(const Conv2d& conv) {
  return text("Conv2d ", conv.channels, " k", conv.kernel.height, " s", conv.stride.height, " p",
              conv.padding.height, " d", conv.dilation.height, " g", conv.groups);
}
std::string describe(const Linear& linear) { return text("Linear ", linear.features); }
template <detail::PoolProblem::Kind Kind>
std::string describe(const detail::Pool2d<Kind>& pool) {
  return text(pool.name, " k", pool.kernel.height, " s", pool.stride.height);
}
std::string describe(const Layer auto& layer) { return std::string(layer.name); }

struct Subject {
  std::string description;
  Index flops;
  bool first;  ///< In its network, so that its input needs no gradient.
  Shape input;
  Shape output;
  std::vector<ParameterSpec> parameters;
  std::function<std::unique_ptr<Stage<B>>(const StageSetup<B>&)> make_stage;
};

std::vector<Subject> subjects_of(const std::string& net) {
  std::vector<Subject> subjects;
  std::set<std::string> seen;
  const auto add = [&](const auto& layer, const Shape& input) {
    if (!seen.insert(text(describe(layer), input)).second) return;
    subjects.push_back({describe(layer), detail::flops_of(layer, input), subjects.empty(), input,
                        layer.output_shape(input), detail::parameters_of(layer, input),
                        [layer](const StageSetup<B>& setup) { return layer.make_stage(setup); }});
  };
  if (net == "fashion") networks::fashion.for_each_layer(add);
  if (net == "alexnet") networks::alexnet.for_each_layer(add);
  if (net == "vgg16") networks::vgg16.for_each_layer(add);
  if (net == "mlp") networks::mlp.for_each_layer(add);
  if (net == "other") {
    add(Conv2d{64, 7, 2, 3}, {3, 224, 224});
    add(Conv2d{256, 1}, {64, 56, 56});
    add(Conv2d{256, 1}, {1024, 14, 14});
    add(Conv2d{128, 1, 2}, {64, 56, 56});
    add(Conv2d{128, 3, 2, 1}, {64, 56, 56});
    add(Conv2d{512, 3, 1, 1}, {512, 7, 7});
    add(Conv2d{128, 3, 1, 2, 2}, {128, 28, 28});
    add(Conv2d{128, 3, 1, 1, 1, 4}, {128, 28, 28});
    add(Conv2d{128, 3, 1, 1, 1, 32}, {128, 28, 28});
    add(Conv2d{144, 3, 1, 1, 1, 144}, {144, 56, 56});
    add(Conv2d{192, 3, 2, 1, 1, 192}, {192, 28, 28});
    add(Conv2d{576, 3, 1, 1, 1, 576}, {576, 14, 14});
    add(Conv2d{16, 5}, {6, 14, 14});
    add(AvgPool2d{2}, {128, 56, 56});
  }
  return subjects;
}

/// One stage with buffers of its own.
class Bench {
 public:
  Bench(const Subject& info, Index batch) : places_(batch) {
    std::iota(places_.begin(), places_.end(), 0);
    for (const ParameterSpec& spec : info.parameters) {
      const Index size = B::layout(spec.role, spec.shape, spec.groups).size();
      parameters_.push_back({random(size), gradients_.emplace_back(random(size))});
    }
    stage_ = info.make_stage(
        {backend_, info.input, {0, info.input[0]}, {0, info.output[0]}, parameters_});
    const Workload workload{Mode::training, batch, batch};
    const Needs needs = stage_->prepare(workload);
    const Index inputs = batch * info.input.elements();
    const Index outputs = batch * info.output.elements();
    pass_ = {{batch, random(inputs), random(outputs), random(needs.saved),
              random(std::max(needs.forward_scratch, needs.backward_scratch)), random(outputs),
              random(inputs)},
             workload,
             places_};
  }

  bool has_weights() const { return !parameters_.empty(); }
  void forward() { stage_->forward(pass_); }

  void backward(bool input, bool weights) {
    Pass<B> pass = pass_;
    if (!input) pass.input_gradient = {};
    for (std::size_t p = 0; p < parameters_.size(); ++p) {
      parameters_[p].gradient = weights ? gradients_[p] : std::span<float>{};
    }
    stage_->backward(pass);
  }

 private:
  std::span<float> random(Index size) {
    return memory_.emplace_back(Tensor<float>::uniform({size}, Random(memory_.size())));
  }

  B backend_;
  std::vector<Index> places_;
  std::vector<Tensor<float>> memory_;
  std::vector<std::span<float>> gradients_;
  std::vector<Parameter<B>> parameters_;
  std::unique_ptr<Stage<B>> stage_;
  Pass<B> pass_;
};

void measure(const Subject& subject, const Settings& settings) {
  Bench bench(subject, settings.batch);
  const auto ms = [&](bool applies, FunctionRef<void()> work) {
    return applies ? 1e3 * median_seconds(settings.runs, work) : 0;
  };
  const double forward = ms(true, [&] { bench.forward(); });
  const double input = ms(!subject.first, [&] { bench.backward(true, false); });
  const double weights = ms(bench.has_weights(), [&] { bench.backward(false, true); });
  const double all = ms(true, [&] { bench.forward(), bench.backward(!subject.first, true); });

  const double peak = peak_flops_per_second(B().isa());
  const Index passes = 1 + (subject.first ? 0 : 1) + (bench.has_weights() ? 1 : 0);
  const double share =
      static_cast<double>(passes * subject.flops * settings.batch) / (all / 1e3) / peak;
  const std::string shape = text(subject.input);
  if (settings.json) {
    return print_json({{"layer", subject.description},
                       {"input", shape},
                       {"forward_ms", forward},
                       {"input_gradient_ms", input},
                       {"weight_gradient_ms", weights},
                       {"all_ms", all},
                       {"share_of_peak", share},
                       {"peak_gflops", peak / 1e9}});
  }
  std::printf("%-30s %-16s %9.2f %9.2f %9.2f %9.2f %6.0f %% of %.0f\n", subject.description.c_str(),
              shape.c_str(), forward, input, weights, all, 100 * share, peak / 1e9);
}

void measure_all(const Settings& settings) {
  const std::vector<Subject> subjects = subjects_of(settings.net);
  if (settings.only >= std::ssize(subjects)) {
    throw Error(text("--only: there are ", subjects.size(), " layers"));
  }
  if (settings.list) return print_json({{"layers", Index{std::ssize(subjects)}}});
  if (!settings.json) {
    std::printf("%-30s %-16s %9s %9s %9s %9s   %s\n", "ms", "input", "forward", "dX", "dW", "all",
                "direct FLOPs, of peak GFLOP/s");
  }
  for (Index i = 0; i < std::ssize(subjects); ++i) {
    if (settings.only < 0 || settings.only == i) measure(subjects[i], settings);
  }
}

}  // namespace

int main(int argc, char** argv) {
  constexpr Index million = 1'000'000;
  Settings settings;
  CommandLine command_line("Times each pass of each distinct layer of a network.");
  command_line.choice("--net", settings.net, {"fashion", "alexnet", "vgg16", "mlp", "other"},
                      "The network; 'other' is kinds of layer that the rest lack");
  command_line.count("--batch", settings.batch, 1, million, "Samples");
  command_line.count("--runs", settings.runs, 1, million, "Timed runs, after two that are not");
  command_line.count("--only", settings.only, -1, million, "Just this row, from 0; -1 for all");
  command_line.flag("--count", settings.list,
                    "Print the number of rows, as JSON, and time nothing");
  command_line.flag("--json", settings.json, "Print a line of JSON for each layer");
  return command_line.run(argc, argv, [&] { measure_all(settings); });
}
