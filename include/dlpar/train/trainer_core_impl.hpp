#pragma once

#include <algorithm>
#include <utility>

#include <dlpar/plan/balance.hpp>
#include <dlpar/runtime/weight_backup.hpp>
#include <dlpar/train/checks/data_check.hpp>
#include <dlpar/train/checks/memory_checks.hpp>
#include <dlpar/train/checks/setup_checks.hpp>
#include <dlpar/train/epoch_batches.hpp>
#include <dlpar/train/fit.hpp>
#include <dlpar/train/one_field.hpp>
#include <dlpar/train/trainer_core.hpp>

namespace dlpar::detail {

struct TrainerCore::State {
  explicit State(Graph network) : graph(std::move(network)) {}

  const Circumstances& circumstances() const { return worker->strategy().circumstances; }
  /// That have statistics of their own.
  Index micro_batches() const {
    return circumstances().reproducible ? 1 : circumstances().micro_batches;
  }

  AnyDataset accept(const AnyDataset& given, const DataUse& use) {
    return data_check.accept(*worker, names, given, use);
  }

  /// Collective.
  FitDescription describe_fit(const AnyDataset& data) const {
    if (!describes_data) return {};
    FitDescription fit{describe_together(worker->world(), "fit", data, thorough_digest),
                       description.optimizer, first_weights};
    fit.settings.add_all(describe_augmentation(worker->world(), data));
    return fit;
  }

  /// The first term of the loss that is on that output.
  Index judged(std::string_view output) const {
    const std::vector<JudgedOutput>& all = worker->loss().judged;
    const std::string_view name =
        graph.outputs()[find_field(graph.outputs(), output, "output")].name;
    for (Index i = 0; i < std::ssize(all); ++i) {
      if (std::string_view(all[i].output.name) == name) return i;
    }
    throw Error(text("no loss is on the output \"", name, '"'));
  }

  /// Collective: one batch, as for a step.
  AnyDataset accept_batch(const AnyDataset& given, const char* operation, Purpose purpose,
                          Mode mode) {
    const AnyDataset batch = accept(given, {operation, purpose});
    if (batch.size() == 0) throw Error(text(operation, ": the batch is empty"));
    if (mode == Mode::training)
      check_batch(operation, graph.layers(), batch.size(), micro_batches());
    room_check.require(*worker, operation, Purpose::train, batch.size());
    return batch;
  }

  Graph graph;
  std::unique_ptr<Worker> worker;
  TrainerDescription description;
  LearntNames names;
  DataCheck data_check;
  RoomCheck room_check;
  Bookmark bookmark;
  std::string first_weights;  ///< A digest of those loaded for the next fit.
  bool describes_data = true;
};

DLPAR_INLINE TrainerCore::TrainerCore(const AnyPlan& plan, Group& group, Graph graph,
                                      std::unique_ptr<AnyBackend> backend, AnyLoss loss,
                                      AnyOptimizer optimizer, const TrainerSettings& settings)
    : self_(std::make_unique<State>(std::move(graph))) {
  Graph& network = self_->graph;
  network.apply(settings.parameters);
  network.set_loss(
      {loss.target_bytes, loss.takes_split_outputs, loss.positions, loss.totals, loss.scratch});
  self_->description = {describe_network(network.layers()),
                        describe_objective(network.layers(), loss.description),
                        describe_optimizer(network, optimizer.description, settings.gradients)};
  if (settings.reproducible)
    self_->description.optimizer.add("reproducibility", text("on, with ", backend->arithmetic()));
  check_setup(group, plan, network, *backend, optimizer, settings, self_->description);

  const bool on_device = backend->stream() != nullptr;
  Strategy strategy(
      network.layers(), plan,
      {group.size(), group.rank(), on_device,
       (on_device || group.processes() > 1) && CommunicationThread::is_possible(group),
       settings.communication, settings.gradients.micro_batches,
       optimizer.needs_norms || settings.gradients.clip_norm, optimizer.state_count,
       backend->scalar.size, false, settings.memory, optimizer.host != nullptr,
       settings.reproducible, backend->computes_in_bfloat16()});
  const auto stored_size = [&](const WeightFormat& format) { return backend->stored_size(format); };
  choose_cuts(network, strategy, stored_size);
  ShardedGraph sharded = lower(network, strategy, stored_size);
  require_room_for_weights(group, network, sharded);
  self_->worker = std::make_unique<Worker>(
      group, network, std::move(sharded), std::move(backend), std::move(loss), std::move(optimizer),
      WorkerOptions{settings.seed, settings.gradients.clip_norm, settings.top_k, settings.readers,
                    settings.traced_steps});
}

DLPAR_INLINE TrainerCore::TrainerCore(TrainerCore&& other) noexcept = default;
DLPAR_INLINE TrainerCore& TrainerCore::operator=(TrainerCore&& other) noexcept = default;
DLPAR_INLINE TrainerCore::~TrainerCore() = default;

DLPAR_INLINE Worker& TrainerCore::worker() const { return *self_->worker; }
DLPAR_INLINE Group& TrainerCore::group() const { return worker().world(); }
DLPAR_INLINE const Graph& TrainerCore::graph() const { return self_->graph; }
DLPAR_INLINE Index TrainerCore::steps() const { return worker().steps(); }
DLPAR_INLINE Index TrainerCore::memory_bytes() const { return worker().memory_bytes(); }
DLPAR_INLINE bool TrainerCore::has_accuracy() const { return worker().loss().has_accuracy; }
DLPAR_INLINE Claim TrainerCore::claim() const { return self_->bookmark.claim.lock(); }
DLPAR_INLINE const LearntNames& TrainerCore::names() const { return self_->names; }
DLPAR_INLINE const Names& TrainerCore::class_names() const { return names().classes; }
DLPAR_INLINE void TrainerCore::forget_names() { self_->names = {}; }
DLPAR_INLINE void TrainerCore::skip_descriptions() { self_->describes_data = false; }
DLPAR_INLINE void TrainerCore::pause() { resume(state()); }

DLPAR_INLINE std::optional<double> TrainerCore::gradient_norm() const {
  return worker().gradient_norm();
}

DLPAR_INLINE const TrainerDescription& TrainerCore::description() const {
  return self_->description;
}

DLPAR_INLINE const TableTransform& TrainerCore::transform_for_tables() const {
  return names().transform_for_tables();
}

DLPAR_INLINE std::string TrainerCore::program(Index batch) const {
  if (batch < 1) throw Error(text("program: the batch must be positive, not ", batch));
  Executor& executor = worker().executor();
  executor.plan(executor.task_for(Purpose::train, batch));
  return ProgramPrinter(graph(), worker().sharded(), executor.program()).print(executor.memory());
}

DLPAR_INLINE Progress TrainerCore::fit(const AnyDataset& given, const FitOptions& options,
                                       std::span<const Listener> listeners) {
  State& self = *self_;
  worker().require_own_weights("fit");
  Bookmark& bookmark = self.bookmark;
  AnyDataset data = self.accept(given, {"fit", Purpose::train, options.batch});
  check_fit_options(group(), options, data.size());
  check_batch("fit", graph().layers(), std::min(options.batch, data.size()), self.micro_batches());
  FitRequest request{
      options, data.size(),
      batches_in_epoch(data.size(), options.batch, graph().layers(), self.micro_batches()),
      count_states(listeners), worker().seed()};
  self.room_check.require(worker(), "fit", Purpose::train, request.largest_batch());
  const AnyDataset arranged = given.arranged_as(graph().inputs(), worker().loss().targets);
  request.description = self.describe_fit(arranged);
  const auto reconsider = [&](const FitPosition& saved) {
    request.keep_batches_of(saved);
    if (request.has_data_of(saved)) return;
    // Data with noise of its own is no other data.
    request.description.data.note_what_varies(describe_data(arranged, thorough_digest));
  };
  const auto check = [&](const RunState& saved) {
    if (saved.fit) reconsider(*saved.fit);
    return request.words_on_resuming(saved, bookmark.is_to_be_continued ? -1 : steps());
  };
  const Claim claim = options.checkpoints.load ? options.checkpoints.load(check) : nullptr;
  bookmark.claim = claim;
  if (bookmark.is_to_be_continued) {
    if (options.checkpoints.load)  // It has brought names of its own.
      data = self.accept(given, {"fit", Purpose::train, options.batch});
    if (bookmark.position) group().abort_on_failure([&] { reconsider(*bookmark.position); });
  }
  self.names.learn(data);
  self.first_weights.clear();
  return Fit(worker(), bookmark, data, request, listeners).run();
}

DLPAR_INLINE Metrics TrainerCore::step(const AnyDataset& given, double lr_factor) {
  State& self = *self_;
  worker().require_own_weights("step");
  const AnyDataset batch = self.accept(given, {"step", Purpose::train, 1, lr_factor});
  if (batch.size() == 0) throw Error("step: the batch is empty");
  // A later one may be the short last batch of an epoch.
  if (steps() == 0) check_batch("step", graph().layers(), batch.size(), self.micro_batches());
  checked_factor(lr_factor);
  self.room_check.require(worker(), "step", Purpose::train, batch.size());
  self.names.learn(batch);
  self.bookmark = {.claim = self.bookmark.claim};
  self.first_weights.clear();
  Metrics metrics;
  group().abort_on_failure(
      [&] { metrics = worker().step(worker().next_batch(batch), batch.inputs, batch, lr_factor); });
  if (!worker().strategy().sync.in_lockstep) worker().settle();
  return worker().sum_over_workers(metrics);
}

DLPAR_INLINE Metrics TrainerCore::evaluate(const AnyDataset& given,
                                           const InferenceOptions& options) {
  const AnyDataset data = self_->accept(given, {"evaluate", Purpose::evaluate, options.batch});
  self_->room_check.require(worker(), "evaluate", Purpose::evaluate,
                            std::min(options.batch, data.size()));
  const std::optional<Index> only =
      options.output.empty() ? std::nullopt : std::optional(self_->judged(options.output));
  Metrics metrics = worker().sum_over_workers(worker().evaluate(data, options.batch, only));
  if (only) metrics.has_accuracy = worker().loss().judged[*only].has_accuracy;
  return metrics;
}

DLPAR_INLINE Confusion TrainerCore::confusion(const AnyDataset& given,
                                              const InferenceOptions& options) {
  const AnyDataset data = self_->accept(given, {"confusion", Purpose::evaluate, options.batch});
  self_->room_check.require(worker(), "confusion", Purpose::predict,
                            std::min(options.batch, data.size()));
  return worker().confusion(data, options.batch,
                            worker().loss().judged[self_->judged(options.output)]);
}

DLPAR_INLINE void TrainerCore::forward(const AnyDataset& given, MakeRoom make_room) {
  const AnyDataset batch = self_->accept_batch(given, "forward", Purpose::predict, Mode::training);
  worker().run_dry(Purpose::predict, Mode::training, batch,
                   make_room(graph().output_shape().batched(batch.size())));
}

DLPAR_INLINE void TrainerCore::input_gradient(const AnyDataset& given, Mode mode,
                                              std::string_view input, MakeRoom make_room) {
  const AnyDataset batch = self_->accept_batch(given, "input_gradient", Purpose::evaluate, mode);
  if (!has_input_gradient(graph()))
    throw Error("input_gradient: the network's inputs are whole numbers");
  fill_one_field(graph().inputs(), input, "input", batch.size(), worker().store().scalar(),
                 make_room,
                 [&](const Buffer& all) { worker().run_dry(Purpose::train, mode, batch, all); });
}

DLPAR_INLINE void TrainerCore::with_average(FunctionRef<void()> use) {
  worker().require_own_weights("with_average");
  if (!worker().optimizer().has_average)
    throw Error("with_average: the optimizer keeps none; wrap it as WithAverage{optimizer}");
  worker().settle();
  const WeightBackup own(worker().backend(), worker().store(),
                         [&](Index p) { return worker().sharded().parameters[p].is_trained; });
  if (steps() > 0) AnyParameters(worker()).take_state(worker().store().states() - 1);
  worker().with_other_weights(use);
}

DLPAR_INLINE void TrainerCore::predict(const AnyDataset& given, const InferenceOptions& options,
                                       MakeRoom make_room) {
  const AnyDataset data = self_->accept(given, {"predict", Purpose::predict, options.batch});
  self_->room_check.require(worker(), "predict", Purpose::predict,
                            std::min(options.batch, data.size()));
  fill_one_field(graph().outputs(), options.output, "output", data.size(),
                 worker().store().scalar(), make_room, [&](const Buffer& all) {
                   worker().predict(data.inputs, options.batch, all);
                   names().restore_targets(all);
                 });
}

DLPAR_INLINE void TrainerCore::note_loaded(const LearntNames& names, const std::string& digest) {
  self_->names = names;
  // Only a run's very start counts: what a later fit starts from, an earlier one may have made.
  if (steps() == 0 && !digest.empty())
    self_->first_weights = digest_of(self_->first_weights + digest);
}

DLPAR_INLINE RunState TrainerCore::state() const {
  const Bookmark& bookmark = self_->bookmark;
  RunState state{worker().seed(), steps(), std::max(steps(), worker().pass_updates()),
                 bookmark.position};
  if (state.fit && bookmark.callback_states) state.fit->callbacks = bookmark.callback_states();
  // The time is all that would tell a reproducible run's checkpoints apart.
  if (state.fit && (self_->circumstances().reproducible || state.fit->progress.untimed_steps > 0))
    state.fit->progress.seconds = 0;
  return state;
}

DLPAR_INLINE void TrainerCore::resume(const RunState& state) {
  worker().resume(state.seed, state.steps, state.pass_updates);
  self_->bookmark.position = state.fit;
  self_->bookmark.is_to_be_continued = true;
  self_->first_weights = state.fit ? state.fit->description.first_weights : "";
}

}  // namespace dlpar::detail
