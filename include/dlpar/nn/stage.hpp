// A stage is one worker's part of a layer at run time. Its buffers hold whole samples one after
// another; an image is stored channels-last, [height][width][channel].
#pragma once

#include <memory>
#include <span>

#include <dlpar/backend/backend.hpp>
#include <dlpar/core/random.hpp>

namespace dlpar {

/// This worker's rows of a parameter, in the back end's layout.
template <Backend B>
struct Parameter {
  ConstValues<B> values = {};
  /// For `backward` to overwrite with the sum over its samples. Empty if there is a sink.
  Values<B> gradient = {};
  GradientSink<B>* sink = nullptr;  ///< Only ever for a `linear_weight`.
};

template <Backend B>
struct StageSetup {
  B& backend;
  Shape input;                               ///< Of one whole sample.
  Range outputs;                             ///< The elements of a sample that this worker makes.
  std::span<const Parameter<B>> parameters;  ///< Valid as long as the stage.
  Epilogue epilogue = {};                    ///< Only what the layer has offered to absorb.
};

/// This worker's part of a batch. It may have no samples.
struct Workload {
  Mode mode = Mode::training;
  Index batch = 0;  ///< Of all workers together.
  Range samples = {};

  bool operator==(const Workload&) const = default;
};

template <Backend B>
struct Pass : Buffers<B> {
  Workload workload = {};
  /// Keyed by seed, step and layer. Index it by the place in the whole batch, never by rank.
  Random random{};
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

/// A stage that is one of the back end's own operations.
template <Backend B, class Operation>
class OperationStage final : public Stage<B> {
 public:
  template <class Problem>
  OperationStage(const StageSetup<B>& setup, const Problem& problem)
      : operation_(setup.backend, problem), parameters_(setup.parameters) {}

  Needs prepare(const Workload& workload) override {
    return operation_.prepare(workload.samples.size(), workload.mode);
  }

  void forward(const Pass<B>& pass) override {
    if constexpr (has_weights) {
      operation_.forward(pass, weights());
    } else {
      operation_.forward(pass);
    }
  }

  void backward(const Pass<B>& pass) override {
    if constexpr (has_weights) {
      operation_.backward(pass, weights());
    } else {
      operation_.backward(pass);
    }
  }

 private:
  static constexpr bool has_weights = !std::same_as<Operation, typename B::Pooling>;

  Weights<B> weights() const {
    const Parameter<B>& weight = parameters_[0];
    const Parameter<B> bias = parameters_.size() > 1 ? parameters_[1] : Parameter<B>{};
    return {weight.values, bias.values, weight.gradient, bias.gradient, weight.sink};
  }

  Operation operation_;
  std::span<const Parameter<B>> parameters_;
};

}  // namespace detail
}  // namespace dlpar
