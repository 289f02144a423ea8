// Times some layers, or a loss, forward and backward within real steps on one core. parts.py runs
// it.
//
// The network is a file whose first two layers only make its input one that needs a gradient.

#include <dlpar/runtime/worker.hpp>
#include <dlpar/serving.hpp>

#include "command_line.hpp"
#include "timing.hpp"

using namespace dlpar;
using B = Cpu<float>;

namespace {

struct Settings {
  std::string network;
  std::string part = "layers";
  Index batch = 16;
  Index steps = 15;
};

/// The median over the steps.
double seconds_of_part(detail::Worker& worker, const Settings& settings) {
  using detail::Operation;
  const detail::Program& program = worker.executor().program();
  const bool is_loss = settings.part != "layers" && settings.part != "elementwise";
  std::vector<double> steps;
  for (const auto& span : worker.trace().spans(detail::Lane::main)) {
    if (span.instruction < 0) continue;
    if (span.instruction == 0) steps.push_back(0);
    const detail::Instruction& instruction = program.instructions[span.instruction];
    const Operation operation = instruction.operation;
    const bool is_of_layers = operation == Operation::add ||
                              (operation == Operation::compute &&
                               worker.sharded().nodes[instruction.subject].layers.begin >= 2);
    const bool is_of_loss = operation == Operation::loss || operation == Operation::read_metrics;
    if (is_loss ? is_of_loss : is_of_layers)
      steps.back() += detail::in_seconds(span.end - span.begin);
  }
  return median(steps);
}

template <LossFor<B> L>
void time_with(const L& loss, const detail::GraphBuilder<B>& graph, const Settings& settings) {
  using Target = typename L::template Target<float>;
  const auto inputs =
      Tensor<float>::uniform(graph.input_shape().batched(settings.batch), Random(1));
  Tensor<Target> targets(loss.target_shape(graph.output_shape()).batched(settings.batch));
  const Index bound = std::integral<Target> ? detail::features_of(graph.output_shape()) : 2;
  for (Index i = 0; i < targets.size(); ++i)
    targets.data()[i] = static_cast<Target>(Random(2).below(bound, i));
  launch({.workers = 1}, [&](Group& world) {
    Trainer<B, Target> trainer(DataParallel<>{}, world, graph, loss, Sgd{.lr = 0},
                               {.traced_steps = {2, 2 + settings.steps}});
    for (Index step = 0; step < 2 + settings.steps; ++step) trainer.step(Batch{inputs, targets});
    print_json({{"seconds", seconds_of_part(trainer.core().worker(), settings)}});
  });
}

void measure(const Settings& settings) {
  const detail::Graph described = detail::read_graph(settings.network).graph;
  detail::GraphBuilder<B> graph(described.input_shape());
  static_cast<detail::Graph&>(graph) = detail::runnable_graph<B>(described);
  const std::string& part = settings.part;
  if (part == "elementwise") {
    graph.add("own",
              Elementwise{[](auto x) { return x / (1 + std::abs(x)); },
                          [](auto x) { return 1 / ((1 + std::abs(x)) * (1 + std::abs(x))); }});
  }
  const std::vector<double> weights(detail::features_of(graph.output_shape()), 0.5);
  if (part == "bce") return time_with(BCEWithLogitsLoss{}, graph, settings);
  if (part == "huber") return time_with(HuberLoss{}, graph, settings);
  if (part == "ce") return time_with(SoftmaxCrossEntropy{}, graph, settings);
  if (part == "weighted-ce")
    return time_with(SoftmaxCrossEntropy{.weight = weights}, graph, settings);
  time_with(L1Loss{}, graph, settings);
}

}  // namespace

int main(int argc, char** argv) {
  Settings settings;
  CommandLine command_line("Times layers or a loss within training steps.");
  command_line.path("--network", settings.network, "A JSON file");
  command_line.choice("--part", settings.part,
                      {"layers", "elementwise", "bce", "l1", "huber", "ce", "weighted-ce"},
                      "What to time");
  command_line.count("--batch", settings.batch, 1, 1'000'000, "Samples a step");
  command_line.count("--steps", settings.steps, 1, 10'000, "Timed steps, after two that are not");
  return command_line.run(argc, argv, [&] { measure(settings); });
}
