// Turns layers and their placements into one worker's list of stages: fuses what can be fused,
// shards the parameters, and moves activations wherever the placement changes.
#pragma once

#include <memory>
#include <utility>
#include <vector>

#include <dlpar/nn/flatten.hpp>
#include <dlpar/train/chain.hpp>
#include <dlpar/train/handover.hpp>
#include <dlpar/train/layer_list.hpp>
#include <dlpar/train/redistribution.hpp>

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
  /// The stages take, and give, samples in PyTorch's order of elements.
  /// A rank that only serves gets its shards, and no stages.
  static Lowered<B> lower(Worker<B>& worker, const LayerList<B>& layers,
                          bool loss_takes_split_outputs, Random initialisation) {
    Lowering lowering(worker, layers, initialisation);
    if (!worker.peers.grid.works()) {
      for (std::size_t layer = 0; layer < layers.info().size(); ++layer)
        lowering.add_shards(layer, {}, {});
      return {};
    }
    lowering.reorder(Order::to_channels_last);
    for (std::size_t layer = 0; layer < layers.info().size();) layer = lowering.add_stage(layer);
    lowering.add_ending(loss_takes_split_outputs);
    return std::move(lowering.result_);
  }

 private:
  enum class Order : std::uint8_t { to_channels_last, to_logical };

  Lowering(Worker<B>& worker, const LayerList<B>& layers, Random random)
      : worker_(worker),
        layers_(layers),
        placements_(worker.arrangement.placements),
        random_(random),
        held_{Spread::by_samples, layers.input_shape(), 1, worker.peers.grid.member(),
              worker.peers.grid.group_size},
        result_{held_} {
    const Index layer = worker.arrangement.first_split();
    if (!worker.arrangement.splits() || !worker.peers.traits().approximate) return;
    throw Error(text("layer ", layer, " (", layers.info()[layer].name, ") is split, but under ",
                     worker.peers.communicator.name(),
                     " each worker needs the whole network; use DataParallel"));
  }

  LoweredStage<B>& append(const Share& output, std::unique_ptr<Stage<B>> stage) {
    held_ = output;
    return result_.stages.emplace_back(LoweredStage<B>{output, std::move(stage)});
  }

  void reorder(Order order) {
    Index rows = stored_channels(held_.sample);
    if (rows == 1) return;
    if (order == Order::to_logical) rows = held_.pixels();
    append(held_, std::make_unique<TransposeStage<B>>(worker_.backend(), rows,
                                                      held_.sample.elements() / rows));
  }

  void move_to(Spread spread, Index unit = 1) {
    if (held_.partners == 1 || (held_.spread == spread && held_.unit == unit)) return;
    if (worker_.arrangement.scheme != Scheme::all_at_once && !result_.handover) {
      result_.handover = std::ssize(result_.stages);
      append(held_.as(Spread::whole),
             std::make_unique<Handover<B>>(worker_, held_.sample.elements()));
      return move_to(spread, unit);
    }
    if (held_.spread == Spread::terms && spread == Spread::whole) move_to(Spread::by_channels);
    const Share to = held_.as(spread, unit);
    append(to, std::make_unique<Redistribution<B>>(worker_.backend(), worker_.peers.partners.main,
                                                   worker_.peers.communicator, held_, to));
  }

  /// In whatever units they already are.
  void move_to_channels() { move_to(Spread::by_channels, held_.unit); }

  /// Moves the input to where a layer needs it, and returns how its output will be held.
  Share feed(const LayerInfo& info, Placement placement) {
    if (placement == Placement::by_samples || held_.partners == 1) {
      move_to(Spread::by_samples);
      return held_;
    }
    if (placement == Placement::by_inputs) {
      move_to_channels();
      return held_.as(Spread::terms);
    }
    if (info.divisible == Divisible::channelwise) {
      move_to_channels();
      return held_.as(Spread::by_channels, held_.unit * (info.output[0] / info.input[0]));
    }
    if (info.groups() == 1) {
      move_to(Spread::whole);
      return held_.as(Spread::by_channels);
    }
    move_to(Spread::by_channels, info.input[0] / info.groups());
    return held_.as(Spread::by_channels, info.output[0] / info.groups());
  }

  /// Returns the first layer that the new stage does not compute.
  std::size_t add_stage(std::size_t layer) {
    const LayerInfo& info = layers_.info()[layer];
    Share output = feed(info, placements_[layer]);
    const bool by_inputs = output.spread == Spread::terms;
    const auto [epilogue, next] =
        by_inputs ? std::pair(Epilogue{}, layer + 1) : fuse_followers(layer);
    output.sample = layers_.info()[next - 1].output;
    const Range inputs = held_.channels();
    const Range outputs = (by_inputs ? output.as(Spread::by_channels) : output).channels();

    LoweredStage<B>& lowered = append(output, nullptr);
    lowered.layer = static_cast<Index>(layer);
    const std::vector<ParameterShard<B>*> shards =
        add_shards(layer, outputs, by_inputs ? std::optional(inputs) : std::nullopt);
    lowered.parameters.resize(shards.size());
    for (std::size_t p = 0; p < shards.size(); ++p) {
      lowered.parameters[p].values = shards[p]->values();
      shards[p]->view = &lowered.parameters[p];
    }
    lowered.stage =
        output.channels().empty()
            ? std::make_unique<IdleStage<B>>(worker_.backend())
            : layers_.behaviour(layer).make_stage({worker_.backend(), info.input, inputs, outputs,
                                                   lowered.parameters, epilogue, by_inputs});
    return next;
  }

  void add_ending(bool loss_takes_split_outputs) {
    const bool splits_loss =
        loss_takes_split_outputs && held_.spread != Spread::by_samples && held_.sample.rank() == 1;
    if (splits_loss) move_to_channels();
    const Index before_gathering = std::ssize(result_.stages);
    move_to(Spread::by_samples);
    reorder(Order::to_logical);
    result_.before_loss = splits_loss ? before_gathering : std::ssize(result_.stages);
  }

  std::pair<Epilogue, std::size_t> fuse_followers(std::size_t layer) const {
    const auto absorbs = layers_.behaviour(layer).absorbs;
    const auto stays = [&](std::size_t next) {
      return held_.partners == 1 || placements_[next] == placements_[layer];
    };
    Epilogue epilogue;
    std::size_t next = layer + 1;
    for (; absorbs && next < placements_.size() && stays(next); ++next) {
      const auto& join = layers_.behaviour(next).join;
      Epilogue longer = epilogue;
      if (!join || !join(longer) || !absorbs(longer)) break;
      epilogue = longer;
    }
    return {epilogue, next};
  }

  /// A split layer's parameters have the rows `outputs`; but if it is split by `inputs`, its first
  /// has those columns of all rows.
  std::vector<ParameterShard<B>*> add_shards(std::size_t layer, Range outputs,
                                             std::optional<Range> inputs) {
    const Holding holding{static_cast<Index>(layer),
                          worker_.peers.replication_of(placements_[layer]),
                          placements_[layer] != Placement::by_samples, !worker_.peers.grid.works()};
    std::vector<ParameterShard<B>*> shards;
    for (const ParameterSpec& spec : layers_.info()[layer].parameters) {
      ParameterInfo info{text(layer, '.', spec.name),
                         spec.shape,
                         {0, spec.shape[0]},
                         {0, spec.shape.without_first().elements()}};
      if (inputs && shards.empty()) {
        info.local_columns = *inputs;
      } else if (holding.split) {
        info.local_rows = outputs;
      }
      shards.push_back(&worker_.shards.emplace_back(
          worker_.backend(), worker_.rule.state_count, std::move(info), spec, holding,
          random_.fork(holding.layer).fork(std::ssize(shards))));
    }
    return shards;
  }

  Worker<B>& worker_;
  const LayerList<B>& layers_;
  std::span<const Placement> placements_;
  Random random_;
  Share held_;  // by the last stage so far
  Lowered<B> result_;
};

}  // namespace dlpar::detail
