#pragma once

#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include <dlpar/core/memory.hpp>
#include <dlpar/data/learnt_names.hpp>
#include <dlpar/plan/lower.hpp>
#include <dlpar/runtime/executor.hpp>
#include <dlpar/serve/fold.hpp>
#include <dlpar/serve/model_core.hpp>
#include <dlpar/train/checks/input_checks.hpp>
#include <dlpar/train/one_field.hpp>
#include <dlpar/train/trainer_core.hpp>
#include <dlpar/train/trainer_description.hpp>

namespace dlpar::detail {

/// Photos may be cut otherwise than in training, but their values must mean the same.
inline void require_same_pixels(const std::optional<ImageTransform>& learnt,
                                const std::optional<ImageTransform>& given) {
  if (!learnt || !given || (learnt->mean == given->mean && learnt->deviation == given->deviation))
    return;
  throw Error(
      "predict: these photos have another mean or deviation than the model was trained with; read "
      "them with its info().image_transform");
}

/// Before that many bytes are allocated. A device needs no such check.
inline void require_host_memory(AnyBackend& backend, double bytes, const std::string& what) {
  constexpr double negligible = 16e6;
  if (backend.stream() != nullptr || bytes < negligible) return;
  for (const MemoryLimit& limit : memory_limits()) {
    const double left =
        std::max(limit.bytes - bytes_listed("/proc/self/status", limit.counts), 0.0);
    if (bytes <= left) continue;
    throw Error(text(what, " need ", megabytes(bytes), " of memory, but ", limit.name, " has ",
                     megabytes(limit.bytes), ", of which ", megabytes(left), " are left"));
  }
}

struct ModelCore::Shared {
  struct Runner {
    explicit Runner(const Shared& model)
        : backend(model.make_backend()),
          loader(*backend, model.graph.input_shape().elements(), model.graph.integer_inputs()),
          executor(model.graph, model.sharded, model.weights, {*backend}, loader) {}

    std::unique_ptr<AnyBackend> backend;
    Loader loader;
    Executor executor;
    Index largest_batch = 0;
  };

  Shared(Graph network, ModelInfo about, BackendMaker maker)
      : graph(std::move(network)),
        info(std::move(about)),
        names{.columns = info.table_transform},
        make_backend(std::move(maker)),
        owner(make_backend()),
        sharded(lower_frozen(graph, *owner)),
        weights(graph, sharded, *owner) {}

  static ShardedGraph lower_frozen(Graph& graph, AnyBackend& backend) {
    check_integer_inputs(graph, backend);
    graph.apply({.frozen = {"*"}});
    ShardedGraph alone =
        lower(graph,
              {graph.layers(),
               DataParallel<>{},
               {.on_device = backend.stream() != nullptr,
                .scalar_bytes = backend.scalar.size,
                .folds_norms = backend.scalar.size <= Index{sizeof(double)},
                .computes_in_bfloat16 = backend.computes_in_bfloat16()}},
              [&](const WeightFormat& format) { return backend.stored_size(format); });
    require_host_memory(backend, parameter_bytes(alone), "the model's weights");
    return alone;
  }

  std::unique_ptr<Runner> borrow() {
    std::unique_lock lock(mutex);
    if (idle.empty()) {
      lock.unlock();
      return std::make_unique<Runner>(*this);
    }
    std::unique_ptr<Runner> runner = std::move(idle.back());
    idle.pop_back();
    return runner;
  }

  void give_back(std::unique_ptr<Runner> runner) {
    const std::lock_guard lock(mutex);
    idle.push_back(std::move(runner));
  }

  Graph graph;
  ModelInfo info;
  LearntNames names;
  BackendMaker make_backend;
  std::unique_ptr<AnyBackend> owner;  ///< Of the weights.
  ShardedGraph sharded;
  ParameterStore weights;
  std::mutex mutex;
  std::vector<std::unique_ptr<Runner>> idle;
};

DLPAR_INLINE ModelCore::ModelCore(Graph graph, ModelInfo info, BackendMaker make_backend,
                                  FunctionRef<void(ParameterStore&)> fill)
    : shared_(
          std::make_shared<Shared>(std::move(graph), std::move(info), std::move(make_backend))) {
  fill(shared_->weights);
  fold_norms(shared_->graph, shared_->sharded, shared_->weights);
  shared_->owner->drain();  // Callers have streams of their own.
}

DLPAR_INLINE const ModelInfo& ModelCore::info() const { return shared_->info; }
DLPAR_INLINE const Graph& ModelCore::graph() const { return shared_->graph; }

DLPAR_INLINE const TableTransform& ModelCore::transform_for_tables() const {
  return shared_->names.transform_for_tables();
}

DLPAR_INLINE HostValues ModelCore::weights(std::string_view name) const {
  const std::lock_guard lock(shared_->mutex);
  const ParameterStore& store = shared_->weights;
  const Index p = store.find(name);
  HostValues host(store.shape(p).elements(), store.scalar());
  store.read(p, {}, {0, store.shape(p)[0]}, host.values);
  return host;
}

DLPAR_INLINE bool ModelCore::is_folded(Index layer) const {
  return std::ranges::any_of(shared_->sharded.nodes, [&](const ShardedGraph::Node& node) {
    return !node.fused.empty() && node.fused[0].is_folded && node.layers.begin + 1 == layer;
  });
}

DLPAR_INLINE void ModelCore::predict(const AnyDataset& given, const InferenceOptions& options,
                                     MakeRoom make_room) const {
  const AnyDataset data = shared_->names.match(given.arranged_as(graph().inputs(), {}), false);
  check_inputs("predict", options.batch, graph().input_shape(), data.inputs.shape);
  require_same_pixels(info().image_transform, data.image_transform);
  std::unique_ptr<Shared::Runner> runner = shared_->borrow();
  Executor& executor = runner->executor;
  if (const Index batch = std::min(options.batch, data.size()); batch > runner->largest_batch) {
    executor.plan({Purpose::predict, batch});
    require_host_memory(*runner->backend,
                        static_cast<double>(executor.memory().bytes() - executor.arena_bytes()),
                        text("predict: the buffers for a batch of ", batch));
    runner->largest_batch = batch;
  }

  const Index width = graph().output_shape().elements();

  ReadAhead ahead(data.inputs, runner->loader.readers(),
                  [](Index batch, FunctionRef<void(Range)> visit) { visit({0, batch}); });
  fill_one_field(
      graph().outputs(), options.output, "output", data.size(), runner->backend->scalar, make_room,
      [&](const Buffer& outputs) {
        OutputReader reader(*runner->backend);
        ahead.for_each_batch(options.batch, [&](const Selection& now, ReadInput inputs) {
          executor.run({.purpose = Purpose::predict,
                        .batch = now,
                        .inputs = inputs,
                        .outputs = outputs[{now.range.begin * width, now.range.end * width}],
                        .reader = &reader});
        });
        reader.finish();
        shared_->names.restore_targets(outputs);
      });
  shared_->give_back(std::move(runner));
}

DLPAR_INLINE void ModelCore::with_one_sample(FunctionRef<void(Continue)> use) const {
  std::unique_ptr<Shared::Runner> runner = shared_->borrow();
  const Index width = features_of(graph().output_shape());
  const HostValues last(width, runner->backend->scalar);
  use([&](Index position, std::span<const Index> tokens, std::span<double> outputs) {
    const auto read = [&](Index /*sample*/, const Buffer& inputs,
                          std::optional<Random> /*random*/) {
      visit_reals(inputs, [&]<class T>(std::span<T> own) {
        std::transform(tokens.begin(), tokens.end(), own.begin(),
                       [](Index token) { return static_cast<T>(token); });
      });
    };
    runner->executor.run({.purpose = Purpose::predict,
                          .batch = {{0, 1}},
                          .inputs = ReadInput(read),
                          .outputs = last.values,
                          .tokens = {position, position + std::ssize(tokens)}});
    for (Index i = 0; i < width; ++i) outputs[i] = real_at(last.values, i);
  });
  shared_->give_back(std::move(runner));
}

DLPAR_INLINE ModelCore copy_model(const TrainerCore& trainer, const Graph& graph,
                                  const BackendMaker& make_backend) {
  const std::vector<Difference> differences =
      describe_network(graph.layers()).differences_from(trainer.description().network);
  if (!differences.empty())
    throw Error("make_model: this is not the trainer's network: " + summary_of(differences));
  const auto fill = [&](ParameterStore& store) {
    for (const ParameterInfo& info : store.list()) {
      const HostValues host(info.shape.elements(), store.scalar());
      AnyParameters(trainer.worker()).gather(info.name, {}, {}, [&](const Shape& shape) {
        if (shape != info.shape)
          throw ShapeError(
              text("make_model: ", info.name, " is ", shape, " in the trainer, not ", info.shape));
        return host.values;
      });
      store.write(store.find(info.name), {}, {0, info.shape[0]}, host.values);
    }
  };
  return {graph,
          {.class_names = trainer.names().classes, .table_transform = trainer.names().columns},
          make_backend,
          fill};
}

}  // namespace dlpar::detail
