// A stage is one worker's part of a layer at run time. Its buffers hold whole samples one after
// another; an image is stored channels-last, [height][width][channel], and a sequence as
// [token][feature].
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <span>
#include <string_view>

#include <dlpar/backend/backend.hpp>
#include <dlpar/core/random.hpp>

namespace dlpar {

/// This worker's part of a parameter, in the back end's layout. It may change between passes.
template <Backend B>
struct Parameter {
  ConstValues<B> values = {};
  /// For `backward` to overwrite with the sum over its samples. Empty if it is frozen, or if
  /// there is a sink.
  Values<B> gradient = {};
  detail::GradientSink<B>* sink = nullptr;  ///< Only ever for the weight of a `Linear`.
  Values<B> statistic = {};  ///< The values again, if the forward pass is to change them.
  // For the library: of a table.
  ParameterRole role = ParameterRole::plain;  ///< That of the weight which is tied to it.
  bool accumulates = false;  ///< Whether `gradient` holds earlier terms, and is to be added to.
};

/// Those that a layer has declared. To ask for another is an error.
template <Backend B>
class ParameterList : public std::span<const Parameter<B>> {
  using Span = std::span<const Parameter<B>>;

 public:
  ParameterList() = default;
  template <std::convertible_to<Span> Parameters>
  ParameterList(const Parameters& parameters, std::string_view layer = "a layer")
      : Span(parameters), layer_(layer) {}

  const Parameter<B>& operator[](std::size_t i) const {
    if (i < this->size()) return this->data()[i];
    throw Error(detail::text("the stage of ", layer_, " asks for parameter ", i,
                             ", but the layer's parameters(const Shape&) const declares ",
                             this->size()));
  }
  const Parameter<B>& front() const { return (*this)[0]; }
  const Parameter<B>& back() const { return (*this)[this->empty() ? 0 : this->size() - 1]; }

 private:
  std::string_view layer_;
};

template <Backend B>
struct StageSetup {
  B& backend;
  Shape input;                     ///< Of one whole sample.
  Range inputs;                    ///< The part of its first axis that this worker is given.
  Range outputs;                   ///< The part of the output's first axis that it makes.
  ParameterList<B> parameters;     ///< Valid as long as the stage.
  detail::Epilogue epilogue = {};  ///< Only what the layer has offered to absorb.
  /// Then it makes a term of every output, and `outputs` are just the rows of its other parameters.
  bool by_inputs = false;
  /// Collective, in place: among the workers that make the same outputs for other samples. Only for
  /// a stage with a `statistic`.
  std::function<void(Values<B>)> sum_over_workers = {};
  std::span<const Shape> other_inputs = {};  ///< Of a layer that has several.

  // For the library.
  bool has_all_samples = false;  ///< Then `sum_over_workers` does nothing.
  /// Its inputs, its output and their gradients are bfloat16, two to a scalar.
  bool is_narrow = false;
};

/// What one pass works on: a batch, or a part of one.
struct Workload {
  Mode mode = Mode::training;
  Index batch = 0;    ///< Samples of all the workers that this one trades activations with.
  Index samples = 0;  ///< Those that it has. There may be none.
  // For a stage with a `statistic`, whose samples are consecutive.
  Index total = samples;  ///< Of all workers, in this micro-batch.
  Index first = 0;        ///< The place among those of this worker's first.

  // For a layer with a `TokenUse`: the tokens of the first and the last sample that it is not
  // given.
  Index rows_before = 0;
  Index rows_after = 0;
  bool continues = false;  ///< Then the rows before were in earlier passes, as in generation.
  /// For the library. If positive, a stage with a `statistic` sums each so many samples apart, and
  /// has a row of gradients for each such chunk.
  Index chunk = 0;
  /// A backward pass follows, but the outputs are to be those of inference.
  bool is_deterministic = false;

  /// Whether dropout and its kin are at work.
  bool is_random() const { return mode == Mode::training && !is_deterministic; }

  /// That its buffers hold.
  Index rows(Index of_sample) const { return samples * of_sample - rows_before - rows_after; }

  bool operator==(const Workload&) const = default;
};

template <Backend B>
struct Pass : detail::Buffers<B> {
  Workload workload = {};
  /// Each sample's place in the step's batch, which is the same under every plan.
  typename B::template Span<const Index> places = {};
  /// Keyed by seed, step and layer. Index it by `places`, never by rank.
  Random random{};

  // Of a layer with several inputs, like `input` and `input_gradient`.
  std::array<ConstValues<B>, 3> other_inputs = {};
  std::array<Values<B>, 3> other_gradients = {};
};

template <Backend B>
class Stage {
 public:
  virtual ~Stage() = default;

  /// Called when the workload changes. It should not allocate.
  virtual Needs prepare(const Workload& /*workload*/) { return {}; }
  virtual void forward(const Pass<B>& pass) = 0;
  virtual void backward(const Pass<B>& pass) = 0;
};

namespace detail {

/// Of a weight and perhaps a bias.
template <Backend B>
Weights<B> weights_of(std::span<const Parameter<B>> parameters) {
  const Parameter<B>& weight = parameters[0];
  const Parameter<B> bias = parameters.size() > 1 ? parameters[1] : Parameter<B>{};
  return {weight.values, bias.values, weight.gradient, bias.gradient, weight.sink};
}

/// A stage that is one of the back end's own operations.
template <Backend B, class Operation>
class OperationStage final : public Stage<B> {
 public:
  template <class Problem>
  OperationStage(const StageSetup<B>& setup, const Problem& problem)
      : operation_(setup.backend, problem), parameters_(setup.parameters) {}

  Needs prepare(const Workload& workload) override {
    return operation_.prepare(workload.samples, workload.mode);
  }

  void forward(const Pass<B>& pass) override {
    if constexpr (has_weights) {
      operation_.forward(pass, weights_of<B>(parameters_));
    } else {
      operation_.forward(pass);
    }
  }

  void backward(const Pass<B>& pass) override {
    if constexpr (has_weights) {
      operation_.backward(pass, weights_of<B>(parameters_));
    } else {
      operation_.backward(pass);
    }
  }

 private:
  static constexpr bool has_weights = requires(Operation operation, Buffers<B> buffers) {
    operation.forward(buffers, Weights<B>{});
  };

  Operation operation_;
  std::span<const Parameter<B>> parameters_;
};

/// With the operation's twin for bfloat16, if the setup is narrow.
template <template <class, class> class Kind, class Operation, Backend B, class... Settings>
std::unique_ptr<Stage<B>> stage_of(const StageSetup<B>& setup, const Settings&... settings) {
  if constexpr (requires { typename Operation::Narrow; }) {
    if (setup.is_narrow)
      return std::make_unique<Kind<B, typename Operation::Narrow>>(setup, settings...);
  }
  return std::make_unique<Kind<B, Operation>>(setup, settings...);
}

}  // namespace detail
}  // namespace dlpar
