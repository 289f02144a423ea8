// A trained network for serving.
#pragma once

#include <concepts>
#include <utility>

#include <dlpar/serve/model_core.hpp>
#include <dlpar/train/trainer.hpp>

namespace dlpar {

/// It needs no `launch`. Any number of threads may use it at once, and copies share it.
template <Backend B>
class Model {
  using Data = detail::AnyDataset;

 public:
  using Scalar = typename B::Scalar;

  const ModelInfo& info() const { return core_.info(); }
  const Shape& input_shape() const { return core_.graph().input_shape(); }
  const Shape& output_shape() const { return core_.graph().output_shape(); }
  /// The parts of those two, which lie side by side if there are several.
  const std::vector<Field>& inputs() const { return core_.graph().inputs(); }
  const std::vector<Field>& outputs() const { return core_.graph().outputs(); }

  /// The network's outputs, [samples, ...]: logits for a classifier, and for a table's regression
  /// answers in the targets' own units.
  template <InputsOf<Scalar> D>
  Tensor<Scalar> predict(const D& data, const InferenceOptions& options = {}) const {
    return predict_from(Data::inputs_of<Scalar>(data), options);
  }

  /// Its columns are found by name, and encoded as in training.
  Tensor<Scalar> predict(const Table& rows, const InferenceOptions& options = {}) const {
    return predict(core_.transform_for_tables().inputs(rows), options);
  }

  /// Integers usually need scaling, so they go in an `InputBatch` with their divisor.
  template <TensorLike X>
    requires std::floating_point<ElementOf<X>>
  Tensor<Scalar> predict(const X& inputs, const InferenceOptions& options = {}) const {
    return predict_from(Data::rows_of<Scalar>(inputs), options);
  }

  // For the library.

  explicit Model(detail::ModelCore core) : core_(std::move(core)) {}
  const detail::ModelCore& core() const { return core_; }

 private:
  Tensor<Scalar> predict_from(const Data& data, const InferenceOptions& options) const {
    return detail::filled_tensor<Scalar>(
        [&](detail::MakeRoom room) { core_.predict(data, options, room); });
  }

  detail::ModelCore core_;
};

/// Collective: a model on every worker, with a copy of the trainer's weights. `network` is the
/// trainer's, though it may take longer sequences or larger images.
template <Backend B, class Target, LayerOrBlock... Parts>
Model<B> make_model(const Sequential<Parts...>& network, const Trainer<B, Target>& trainer,
                    const typename B::Options& options = {}) {
  return Model<B>(detail::copy_model(trainer.core(), detail::GraphBuilder<B>(network),
                                     [options] { return detail::make_backend<B>(options, 0); }));
}

}  // namespace dlpar
