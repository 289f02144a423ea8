// Turns layers and their placements into one worker's list of stages: fuses what can be fused,
// shards the parameters, and moves activations wherever the placement changes.
#pragma once

#include <memory>
#include <utility>
#include <vector>

#include <dlpar/nn/flatten.hpp>
#include <dlpar/train/layer_list.hpp>
#include <dlpar/train/redistribution.hpp>
#include <dlpar/train/worker.hpp>

namespace dlpar::detail {

template <Backend B>
struct LoweredStage {
  Share input;
  Share output;
  Index layer = -1;  ///< The first of the layers that it computes, if any.
  std::vector<ParameterShard<B>*> shards = {};
  std::vector<Parameter<B>> parameters = {};  ///< The shards, as the stage sees them.
  std::unique_ptr<Stage<B>> stage = nullptr;
};

template <Backend B>
class Lowering {
 public:
  /// The stages take, and give, this worker's samples in PyTorch's order of elements.
  /// A rank that only serves gets its shards, and no stages.
  static std::vector<LoweredStage<B>> lower(Worker<B>& worker, const LayerList<B>& layers,
                                            std::span<const Placement> placements,
                                            Random initialisation) {
    Lowering lowering(worker, layers, placements, initialisation);
    if (worker.only_serves()) {
      for (std::size_t layer = 0; layer < placements.size(); ++layer) lowering.add_shards(layer);
      return {};
    }
    lowering.reorder(layers.input_shape(), Order::to_channels_last);
    for (std::size_t layer = 0; layer < layers.info().size();) layer = lowering.add_stage(layer);
    lowering.move_to(Spread::by_samples);
    lowering.reorder(layers.output_shape(), Order::to_logical);
    return std::move(lowering.stages_);
  }

 private:
  enum class Order : std::uint8_t { to_channels_last, to_logical };

  Lowering(Worker<B>& worker, const LayerList<B>& layers, std::span<const Placement> placements,
           Random random)
      : worker_(worker),
        layers_(layers),
        placements_(placements),
        random_(random),
        held_{Spread::by_samples, layers.input_shape().elements(), worker.world.rank(),
              worker.workers} {
    for (std::size_t layer = 0; layer < placements_.size(); ++layer) {
      const LayerInfo& info = layers.info()[layer];
      if (placements_[layer] != Placement::by_outputs) continue;
      if (info.divisible == Divisible::samples_only || info.output.rank() != 1) {
        throw Error(text("layer ", layer, " (", info.name, ") cannot be split by outputs"));
      }
      if (worker.exchange->traits().approximate) {
        throw Error(text("layer ", layer, " (", info.name, ") is split, but under ",
                         worker.communicator.name(),
                         " each worker needs the whole network; use DataParallel"));
      }
    }
  }

  LoweredStage<B>& append(Spread spread, Index features) {
    const Share input = std::exchange(held_, {spread, features, held_.rank, held_.workers});
    return stages_.emplace_back(LoweredStage<B>{input, held_});
  }

  void reorder(const Shape& sample, Order order) {
    Index rows = stored_channels(sample);
    if (rows == 1) return;
    if (order == Order::to_logical) rows = sample.elements() / rows;
    append(held_.spread, held_.features).stage =
        std::make_unique<TransposeStage<B>>(worker_.backend, rows, sample.elements() / rows);
  }

  void move_to(Spread spread) {
    if (held_.spread == spread || held_.workers == 1) return;
    LoweredStage<B>& move = append(spread, held_.features);
    move.stage = std::make_unique<Redistribution<B>>(worker_.backend, worker_.team,
                                                     worker_.communicator, move.input, move.output);
  }

  /// Returns the first layer that the new stage does not compute.
  std::size_t add_stage(std::size_t layer) {
    const LayerInfo& info = layers_.info()[layer];
    const bool split = placements_[layer] == Placement::by_outputs;
    const Spread output = split ? Spread::by_features : Spread::by_samples;
    move_to(split && info.divisible == Divisible::outputs ? Spread::whole : output);

    const auto [epilogue, next] = fuse_followers(layer);
    LoweredStage<B>& lowered = append(output, layers_.info()[next - 1].output.elements());
    lowered.layer = static_cast<Index>(layer);
    lowered.shards = add_shards(layer);
    for (std::size_t p = 0; p < lowered.shards.size(); ++p) {
      ParameterShard<B>& shard = *lowered.shards[p];
      // A gradient that nobody else adds to can be applied as it is made.
      const bool streams =
          info.parameters[p].role == ParameterRole::linear_weight && !shard.replicated();
      lowered.parameters.push_back({.values = shard.values(), .sink = streams ? &shard : nullptr});
    }
    lowered.stage = layers_.behaviour(layer).make_stage(
        {worker_.backend, info.input, held_.columns(), lowered.parameters, epilogue});
    return next;
  }

  std::pair<Epilogue, std::size_t> fuse_followers(std::size_t layer) const {
    const auto absorbs = layers_.behaviour(layer).absorbs;
    Epilogue epilogue;
    std::size_t next = layer + 1;
    for (; absorbs && next < placements_.size() && placements_[next] == placements_[layer];
         ++next) {
      const auto& join = layers_.behaviour(next).join;
      Epilogue longer = epilogue;
      if (!join || !join(longer) || !absorbs(longer)) break;
      epilogue = longer;
    }
    return {epilogue, next};
  }

  std::vector<ParameterShard<B>*> add_shards(std::size_t layer) {
    const LayerInfo& info = layers_.info()[layer];
    const bool split = placements_[layer] == Placement::by_outputs;
    const bool replicated = !split && worker_.world.size() > 1;
    const Holding holding{static_cast<Index>(layer), replicated ? worker_.exchange.get() : nullptr,
                          worker_.only_serves()};
    std::vector<ParameterShard<B>*> shards;
    for (const ParameterSpec& spec : info.parameters) {
      const std::string name = text(layer, '.', spec.name);
      if (spec.shape.rank() == 0 || (split && spec.shape[0] != info.output.elements())) {
        throw ShapeError(text("parameter ", name, " of shape ", spec.shape, " needs a first axis",
                              split ? " with a row for each output" : ""));
      }
      const Range rows =
          split ? share_of(spec.shape[0], held_.rank, held_.workers) : Range{0, spec.shape[0]};
      shards.push_back(&worker_.shards.emplace_back(
          worker_.backend, worker_.rule, ParameterInfo{name, spec.shape, rows}, spec, holding,
          random_.fork(holding.layer).fork(std::ssize(shards))));
    }
    return shards;
  }

  Worker<B>& worker_;
  const LayerList<B>& layers_;
  std::span<const Placement> placements_;
  Random random_;
  Share held_;  // by the last stage so far
  std::vector<LoweredStage<B>> stages_;
};

}  // namespace dlpar::detail
