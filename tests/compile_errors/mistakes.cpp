// Each MISTAKE must fail to compile, with the words that CMakeLists.txt lists. With none it
// compiles.

#include <dlpar/backend/cpu/cpu.hpp>
#include <dlpar/data/array_dataset.hpp>
#include <dlpar/nn/layers/conv2d.hpp>
#include <dlpar/nn/layers/relu.hpp>
#include <dlpar/train/trainer.hpp>

using namespace dlpar;

#ifdef MISTAKE_kernel_too_large
constexpr Index kernel = 5;
#else
constexpr Index kernel = 3;
#endif

#ifdef MISTAKE_not_a_layer
constexpr int last = 0;
#else
constexpr ReLU last;
#endif

#ifdef MISTAKE_not_a_policy
using Chosen = DataParallel<int>;
#else
using Chosen = DataParallel<Ring>;
#endif

#ifdef MISTAKE_run_is_not_static
struct Mine : Policy<Mine> {
  static constexpr std::string_view name = "mine";
  void run(Group& group, const AllReduce& call) const;
};
void sum(Group& group, std::span<float> values) { Mine::all_reduce(group, values); }
#endif

#ifdef MISTAKE_const_callback
struct Counter {
  void on_start(const Progress& now) const;
  void on_epoch(const Progress& now);
};
auto listen(const Counter& counter) { return detail::Listener::of(counter); }
#endif

#ifdef MISTAKE_hook_takes_mutable_progress
struct Logger {
  void on_step(const Progress& now);
  void on_epoch(Progress& now);
};
auto listen(Logger& logger) { return detail::Listener::of(logger); }
#endif

#ifdef MISTAKE_misnamed_hook
struct Logger {
  void on_step(const Progress& now);
  void on_epoch_end(const Progress& now);
};
auto listen(Logger& logger) { return detail::Listener::of(logger); }
#endif

#ifdef MISTAKE_real_labels
using Label = float;
#else
using Label = Index;
#endif
void train(Trainer<Cpu<float>>& trainer, const ArrayDataset<float, Label>& data) {
  trainer.fit(data, {.epochs = 1});
}

struct Gain {
  static constexpr std::string_view name = "Gain";
#ifdef MISTAKE_misspelt_output_shape
  static constexpr Shape outputShape(const Shape& input) { return input; }
#else
  static constexpr Shape output_shape(const Shape& input) { return input; }
#endif
#if defined(MISTAKE_misspelt_parameters)
  std::vector<ParameterSpec> parameter(const Shape& input) const;
#elif defined(MISTAKE_parameters_not_const)
  std::vector<ParameterSpec> parameters(const Shape& input);
#endif
};
auto with_gain() { return Sequential{Input{3}, Gain{}}; }

constexpr ReLU r;
// clang-format off
constexpr auto net = Sequential{Input{1, 3, 3}, r, r, r, r, r, r, r, r, r, r, r, r, r, r, r, r, r,
    Conv2d{.channels = 4, .kernel = kernel}, r, r, r, r, r, r, r, r, r, r, r, last};
static_assert(net.output_shape()[0] == 4);
