// A trainer without any of its types. `Trainer` documents the members that it passes on.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <dlpar/data/any_dataset.hpp>
#include <dlpar/graph/graph.hpp>
#include <dlpar/nn/losses/any_loss.hpp>
#include <dlpar/nn/metrics/confusion.hpp>
#include <dlpar/optim/any_optimizer.hpp>
#include <dlpar/plan/any_plan.hpp>
#include <dlpar/runtime/parameters.hpp>
#include <dlpar/train/callbacks/callback.hpp>
#include <dlpar/train/fit_options.hpp>
#include <dlpar/train/options.hpp>

namespace dlpar::detail {

struct LearntNames;
struct TrainerDescription;

/// `TrainerOptions` without those of the back end.
struct TrainerSettings {
  std::uint64_t seed;
  CommunicationOptions communication;
  GradientOptions gradients;
  Index top_k;
  std::optional<int> readers;
  const ParameterOptions& parameters;
  Range traced_steps;
  MemoryOptions memory;
  bool reproducible;
};

class TrainerCore {
 public:
  /// Collective.
  TrainerCore(const AnyPlan& plan, Group& group, Graph graph, std::unique_ptr<AnyBackend> backend,
              AnyLoss loss, AnyOptimizer optimizer, const TrainerSettings& settings);
  TrainerCore(TrainerCore&& other) noexcept;
  TrainerCore& operator=(TrainerCore&& other) noexcept;
  ~TrainerCore();

  Group& group() const;
  const Graph& graph() const;
  Index steps() const;
  Index memory_bytes() const;
  std::optional<double> gradient_norm() const;
  std::string program(Index batch) const;

  Progress fit(const AnyDataset& given, const FitOptions& options,
               std::span<const Listener> listeners);
  Metrics step(const AnyDataset& given, double lr_factor);
  Metrics evaluate(const AnyDataset& given, const InferenceOptions& options);
  void predict(const AnyDataset& given, const InferenceOptions& options, MakeRoom make_room);
  Confusion confusion(const AnyDataset& given, const InferenceOptions& options);
  void forward(const AnyDataset& given, MakeRoom make_room);
  void input_gradient(const AnyDataset& given, Mode mode, std::string_view input,
                      MakeRoom make_room);
  void with_average(FunctionRef<void()> use);

  const std::vector<std::string>& class_names() const;
  const TableTransform& transform_for_tables() const;
  void forget_names();

  Worker& worker() const;
  const TrainerDescription& description() const;
  const LearntNames& names() const;
  bool has_accuracy() const;
  Claim claim() const;
  /// For a trial, which is fitted many times to data that its search has described once.
  void skip_descriptions();
  void note_loaded(const LearntNames& names, const std::string& digest);
  /// All that a checkpoint needs beside the tensors.
  RunState state() const;
  void resume(const RunState& state);
  /// So that the next `fit` continues the last.
  void pause();

 private:
  struct State;

  std::unique_ptr<State> self_;
};

}  // namespace dlpar::detail

#ifndef DLPAR_COMPILED
#include <dlpar/train/trainer_core_impl.hpp>
#endif
