// Turns one worker's route into its stages, and shards the parameters.
#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <dlpar/graph/builder.hpp>
#include <dlpar/graph/parameter_patterns.hpp>
#include <dlpar/nn/layers/flatten.hpp>
#include <dlpar/plan/feasibility.hpp>
#include <dlpar/runtime/redistribution.hpp>
#include <dlpar/train/chain.hpp>
#include <dlpar/train/checks/memory_checks.hpp>
#include <dlpar/train/handover.hpp>

namespace dlpar::detail {

/// For a worker that has none of a layer's outputs, so that no layer needs to allow for that.
template <Backend B>
class IdleStage final : public Stage<B> {
 public:
  explicit IdleStage(B& backend) : backend_(backend) {}

  Needs prepare(const Workload& /*workload*/) override {
    return {.reads_input = false, .reads_output = false};
  }
  void forward(const Pass<B>& /*pass*/) override {}
  void backward(const Pass<B>& pass) override { zero(backend_, pass.input_gradient); }

 private:
  B& backend_;
};

template <Backend B>
class Lowering {
 public:
  /// A rank that only serves gets its shards, and no stages. With a `lender`, which has the same
  /// layers and trains none, the stages read its weights and this worker gets no shards.
  static Lowered<B> lower(Worker<B>& worker, const LayerList<B>& layers,
                          bool loss_takes_split_outputs, Random initialisation,
                          const Worker<B>* lender) {
    Lowering lowering(worker, layers, initialisation);
    if (lender != nullptr) lowering.lent_ = lender->shards.begin();
    const Peers& peers = worker.peers;
    check_layers(layers.info(), worker.arrangement, peers.grid, peers.traits(),
                 peers.communicator.name());
    if (lender == nullptr) {
      require_room_for_weights(worker.peers, worker.arrangement, layers.info(),
                               worker.rule.state_count, sizeof(typename B::Scalar));
    }
    if (!peers.grid.works()) {
      for (std::size_t layer = 0; layer < layers.info().size(); ++layer)
        lowering.add_shards(layer, {}, {}, nullptr);
      return {};
    }
    const Route route = Router::route(layers.info(), layers.input_shape(), worker.arrangement,
                                      peers.grid, loss_takes_split_outputs);
    Lowered<B> lowered{route.input, {}, route.handover, route.before_loss};
    for (const Leg& leg : route.legs) {
      LoweredStage<B>& stage = lowered.stages.emplace_back(LoweredStage<B>{leg.output, nullptr});
      stage.inputs = leg.reads;
      leg.kind == Leg::Kind::layers ? lowering.lower_layers(leg, stage)
                                    : lowering.lower_move(leg, stage);
    }
    return lowered;
  }

 private:
  Lowering(Worker<B>& worker, const LayerList<B>& layers, Random random)
      : worker_(worker),
        layers_(layers),
        placements_(worker.arrangement.placements),
        random_(random) {}

  void lower_move(const Leg& leg, LoweredStage<B>& lowered) {
    const Shape& sample = leg.input.sample;
    Peers& peers = worker_.peers;
    lowered.communicates = leg.kind == Leg::Kind::redistribute || leg.kind == Leg::Kind::hand_over;
    if (leg.kind == Leg::Kind::redistribute) {
      lowered.name = "redistribute";
      lowered.stage = std::make_unique<Redistribution<B>>(
          worker_.backend(), peers.partners.main, peers.communicator, leg.input, leg.output);
    } else if (leg.kind == Leg::Kind::hand_over) {
      lowered.name = "hand over";
      lowered.stage = std::make_unique<Handover<B>>(worker_, sample.elements());
    } else {
      const Index rows = leg.kind == Leg::Kind::to_logical ? leg.input.pixels() : sample[0];
      lowered.name = "reorder";
      lowered.stage =
          std::make_unique<TransposeStage<B>>(worker_.backend(), rows, sample.elements() / rows);
    }
  }

  void lower_layers(const Leg& leg, LoweredStage<B>& lowered) {
    const LayerInfo& info = layers_.info()[leg.layers.begin];
    const Range inputs = leg.input.channels();
    lowered.name = info.title();
    lowered.layer = leg.layers.begin;
    lowered.is_trained = info.has(Change::by_optimizer);
    lowered.parameters.resize(info.parameters.size());
    add_shards(lowered.layer, leg.rows(), leg.by_inputs() ? std::optional(inputs) : std::nullopt,
               lowered.parameters.data());
    lowered.stage = leg.output.channels().empty()
                        ? std::make_unique<IdleStage<B>>(worker_.backend())
                        : layers_.make_stage(lowered.layer, {worker_.backend(),
                                                             info.input,
                                                             inputs,
                                                             leg.rows(),
                                                             {lowered.parameters, info.name},
                                                             leg.epilogue,
                                                             leg.by_inputs(),
                                                             summation(leg.output)});
  }

  /// It is exact whatever the plan's policy does.
  std::function<void(Values<B>)> summation(const Share& output) const {
    Peers& peers = worker_.peers;
    Group& group =
        output.spread == Spread::by_samples ? peers.team.main : peers.counterparts.channel.main;
    return [&peers, &group](Values<B> values) {
      if (group.size() == 1) return;
      peers.trace.record(Lane::main, Activity::communication, "sum statistics", "", [&] {
        Automatic::execute(group,
                           AllReduce{Buffer::of(values), Reduction::sum<typename B::Scalar>()});
      });
    };
  }

  /// A split layer's parameters have the rows `outputs`; but if it is split by `inputs`, its first
  /// has those columns of all rows.
  void add_shards(std::size_t layer, Range outputs, std::optional<Range> inputs,
                  Parameter<B>* views) {
    const LayerInfo& owner = layers_.info()[layer];
    for (std::size_t p = 0; p < owner.parameters.size(); ++p) {
      if (lent_) {
        views[p].values = ((*lent_)++)->values();
        continue;
      }
      const ParameterSpec& spec = owner.parameters[p];
      ParameterInfo info{owner.name_of(spec),
                         spec.shape,
                         {0, spec.shape[0]},
                         {0, spec.shape.without_first().elements()},
                         spec.change == Change::by_optimizer};
      const Holding holding{
          static_cast<Index>(layer), worker_.peers.replication_of(placements_[layer]),
          placements_[layer] != Placement::by_samples, !worker_.peers.grid.works(),
          decays(worker_.options.parameters, info.name, spec.shape)};
      if (inputs && p == 0) {
        info.local_columns = *inputs;
      } else if (holding.split) {
        info.local_rows = outputs;
      }
      ParameterShard<B>& shard = worker_.shards.emplace_back(
          worker_.backend(), worker_.rule.state_count, std::move(info), spec, holding,
          random_.fork(holding.layer).fork(static_cast<Index>(p)));
      if (views == nullptr) continue;
      shard.view = &views[p];
      views[p].values = shard.values();
      if (spec.change == Change::by_forward_pass) views[p].statistic = shard.values();
    }
  }

  Worker<B>& worker_;
  const LayerList<B>& layers_;
  std::span<const Placement> placements_;
  Random random_;
  std::optional<typename std::list<ParameterShard<B>>::const_iterator> lent_;
};

}  // namespace dlpar::detail
