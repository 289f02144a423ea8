// A trained network for serving. Its weights never change and are held once; each caller that is
// at work borrows buffers of its own, which are kept for the next.
#pragma once

#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include <dlpar/comm/launch.hpp>
#include <dlpar/serve/model_info.hpp>
#include <dlpar/train/trainer.hpp>

namespace dlpar {
namespace detail {

/// Photos may be cut otherwise than in training, but their values must mean the same.
inline void require_same_pixels(const std::optional<ImageTransform>& learnt,
                                const std::optional<ImageTransform>& given) {
  if (!learnt || !given || (learnt->mean == given->mean && learnt->deviation == given->deviation))
    return;
  throw Error(
      "predict: these photos have another mean or deviation than the model was trained with; read "
      "them with its info().image_transform");
}

}  // namespace detail

/// It needs no `launch`. Any number of threads may use it at once, and copies share it.
template <Backend B>
class Model {
  using Engine = detail::Engine<B, Index>;
  using Data = detail::AnyDataset<typename B::Scalar, Index>;

 public:
  using Scalar = typename B::Scalar;

  const ModelInfo& info() const { return shared_->info; }
  const Shape& input_shape() const { return shared_->layers.input_shape(); }
  const Shape& output_shape() const { return shared_->layers.output_shape(); }

  /// The network's outputs, [samples, ...]: logits for a classifier, and for a table's regression
  /// answers in the targets' own units.
  template <InputsOf<Scalar> D>
  Tensor<Scalar> predict(const D& data, const InferenceOptions& options = {}) const {
    return predict(Data::inputs_of(data), options);
  }

  /// Its columns are found by name, and encoded as in training.
  Tensor<Scalar> predict(const Table& rows, const InferenceOptions& options = {}) const {
    return predict(shared_->names.transform_for_tables().inputs(rows), options);
  }

  /// Integers usually need scaling, so they go in an `InputBatch` with their divisor.
  template <TensorLike X>
    requires std::floating_point<ElementOf<X>>
  Tensor<Scalar> predict(const X& inputs, const InferenceOptions& options = {}) const {
    return predict(Data::rows_of(inputs), options);
  }

  // For the library.

  /// `fill` sets the weights; `io::load_model` calls this. `options` are those of each caller.
  template <LayerOrBlock... Parts>
  Model(const Sequential<Parts...>& network, ModelInfo info,
        FunctionRef<void(Parameters<B>, const detail::Description& network)> fill,
        const typename B::Options& options = {})
      : shared_(std::make_shared<Shared>(detail::LayerList<B>(network), std::move(info), options)) {
    fill(Parameters<B>(shared_->owner.engine.worker()),
         detail::describe_network(shared_->layers.info()));
  }

 private:
  Tensor<Scalar> predict(const Data& given, const InferenceOptions& options) const {
    const Data data = shared_->names.match(given, false);
    detail::check_inputs("predict", options.batch, input_shape(), data.input_shape);
    detail::require_same_pixels(info().image_transform, data.image_transform);
    std::unique_ptr<Runner> runner = shared_->borrow();
    Tensor<Scalar> outputs = runner->engine.predict(data.inputs, options.batch);
    shared_->give_back(std::move(runner));
    shared_->names.restore_targets(std::span(outputs));
    return outputs;
  }

  /// A job of one worker.
  struct Runner {
    Runner(const detail::LayerList<B>& layers, const TrainerOptions<B>& options,
           const detail::Worker<B>* lender)
        : job(1, default_deadline, nullptr),
          group(detail::Membership::of_world(job, 0)),
          engine(group, DataParallel<>{}, DataParallel<>{}.arrange(layers.info()), layers,
                 detail::Objective<B, Index>(), detail::UpdateRule<B>(), options, lender) {}

    detail::Job job;
    Group group;
    Engine engine;
  };

  struct Shared {
    Shared(detail::LayerList<B> list, ModelInfo about, const typename B::Options& backend)
        : layers(frozen(std::move(list))),
          info(std::move(about)),
          names{.columns = info.table_transform},
          options{.backend = backend},
          owner(layers, options, nullptr) {}

    static detail::LayerList<B> frozen(detail::LayerList<B> list) {
      detail::apply_patterns({.frozen = {"*"}}, list.info());
      return list;
    }

    std::unique_ptr<Runner> borrow() {
      std::unique_lock lock(mutex);
      if (idle.empty()) {
        lock.unlock();
        return std::make_unique<Runner>(layers, options, &owner.engine.worker());
      }
      std::unique_ptr<Runner> runner = std::move(idle.back());
      idle.pop_back();
      return runner;
    }

    void give_back(std::unique_ptr<Runner> runner) {
      const std::lock_guard lock(mutex);
      idle.push_back(std::move(runner));
    }

    detail::LayerList<B> layers;
    ModelInfo info;
    detail::LearntNames names;
    TrainerOptions<B> options;
    Runner owner;  ///< Of the weights. It never runs.
    std::mutex mutex;
    std::vector<std::unique_ptr<Runner>> idle;
  };

  std::shared_ptr<Shared> shared_;
};

}  // namespace dlpar
