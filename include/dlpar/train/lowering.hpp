// Turns layers and their placements into one worker's list of stages: fuses what can be fused,
// shards the parameters, and moves activations wherever the placement changes.
#pragma once

#include <memory>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include <dlpar/nn/flatten.hpp>
#include <dlpar/train/chain.hpp>
#include <dlpar/train/handover.hpp>
#include <dlpar/train/layer_list.hpp>
#include <dlpar/train/parameter_patterns.hpp>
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
  /// A rank that only serves gets its shards, and no stages. With a `lender`, which has the same
  /// layers and trains none, the stages read its weights and this worker gets no shards.
  static Lowered<B> lower(Worker<B>& worker, const LayerList<B>& layers,
                          bool loss_takes_split_outputs, Random initialisation,
                          const Worker<B>* lender) {
    Lowering lowering(worker, layers, initialisation);
    if (lender != nullptr) lowering.lent_ = lender->shards.begin();
    lowering.check_statistics();
    if (!worker.peers.grid.works()) {
      for (std::size_t layer = 0; layer < layers.info().size(); ++layer)
        lowering.add_shards(layer, {}, {}, nullptr);
      return {};
    }
    lowering.reorder(Order::to_channels_last);
    lowering.keep_as(-1);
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
        result_{held_},
        outputs_(layers.info().size() + 1) {
    const Index layer = worker.arrangement.first_split();
    if (!worker.arrangement.splits() || !worker.peers.traits().approximate) return;
    throw Error(text(layers.info()[layer].title(), " is split, but under ",
                     worker.peers.communicator.name(),
                     " each worker needs the whole network; use DataParallel"));
  }

  bool takes_turns() const {
    return held_.partners > 1 && worker_.arrangement.splits() &&
           worker_.arrangement.scheme != Scheme::all_at_once;
  }

  /// Statistics need the samples of all workers at once.
  void check_statistics() const {
    for (Index layer = 0; layer < std::ssize(placements_); ++layer) {
      const LayerInfo& info = layers_.info()[layer];
      if (!info.has(Change::by_forward_pass)) continue;
      if (!worker_.peers.traits().in_lockstep) {
        throw Error(text(info.title(), " takes statistics over all workers, but under ",
                         worker_.peers.communicator.name(),
                         " they do not wait for each other; freeze it"));
      }
      if (takes_turns() && layer >= worker_.first_in_turns) {
        throw Error(text(info.title(),
                         " takes statistics over the batch, but it would get that in "
                         "turns; use Scheme::all_at_once or a later cut, or freeze it"));
      }
    }
  }

  void keep_as(Index layer) { outputs_[layer + 1] = {held_, activation_}; }
  void go_to(Index layer) { std::tie(held_, activation_) = outputs_[layer + 1]; }

  LoweredStage<B>& append(std::string name, const Share& output, std::unique_ptr<Stage<B>> stage) {
    LoweredStage<B>& added = result_.stages.emplace_back(LoweredStage<B>{output, std::move(stage)});
    added.name = std::move(name);
    added.inputs.push_back(activation_);
    held_ = output;
    activation_ = std::ssize(result_.stages);
    return added;
  }

  void reorder(Order order) {
    Index rows = stored_channels(held_.sample);
    if (rows == 1) return;
    if (order == Order::to_logical) rows = held_.pixels();
    append("reorder", held_,
           std::make_unique<TransposeStage<B>>(worker_.backend(), rows,
                                               held_.sample.elements() / rows));
  }

  void move_to(Spread spread, Index unit = 1) {
    if (held_.partners == 1 || (held_.spread == spread && held_.unit == unit)) return;
    if (held_.spread == Spread::terms && spread == Spread::whole) move_to(Spread::by_channels);
    const Share to = held_.as(spread, unit);
    append("redistribute", to,
           std::make_unique<Redistribution<B>>(worker_.backend(), worker_.peers.partners.main,
                                               worker_.peers.communicator, held_, to))
        .communicates = true;
  }

  void hand_over() {
    result_.handover = std::ssize(result_.stages);
    append("hand over", held_.as(Spread::whole),
           std::make_unique<Handover<B>>(worker_, held_.sample.elements()))
        .communicates = true;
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
    go_to(info.source);
    if (takes_turns() && static_cast<Index>(layer) == worker_.first_in_turns) {
      hand_over();
      keep_as(info.source);
    }
    Share output = feed(info, placements_[layer]);
    const std::optional<Index> other = feed_other(info);
    const bool by_inputs = output.spread == Spread::terms;
    const auto [epilogue, next] =
        by_inputs ? std::pair(Epilogue{}, layer + 1) : fuse_followers(layer);
    output.sample = layers_.info()[next - 1].output;
    const Range inputs = held_.channels();
    const Range outputs = (by_inputs ? output.as(Spread::by_channels) : output).channels();

    LoweredStage<B>& lowered = append(info.title(), output, nullptr);
    keep_as(static_cast<Index>(next) - 1);
    if (other) lowered.inputs.push_back(*other);
    lowered.layer = static_cast<Index>(layer);
    lowered.is_trained = info.has(Change::by_optimizer);
    lowered.parameters.resize(info.parameters.size());
    add_shards(layer, outputs, by_inputs ? std::optional(inputs) : std::nullopt,
               lowered.parameters.data());
    lowered.stage = output.channels().empty()
                        ? std::make_unique<IdleStage<B>>(worker_.backend())
                        : layers_.behaviour(layer).make_stage(
                              {worker_.backend(), info.input, inputs, outputs, lowered.parameters,
                               epilogue, by_inputs, summation(output)});
    return next;
  }

  /// Moves the second input of a join to where the first is, and returns its activation.
  std::optional<Index> feed_other(const LayerInfo& info) {
    if (!info.other_source) return std::nullopt;
    const std::pair first(held_, activation_);
    go_to(*info.other_source);
    move_to(first.first.spread, first.first.unit);
    const Index other = activation_;
    std::tie(held_, activation_) = first;
    return other;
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
      return is_only_reader(layers_.info(), static_cast<Index>(next)) &&
             (held_.partners == 1 || placements_[next] == placements_[layer]);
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
  // The activation that the next stage will read, and how it is held.
  Share held_;
  Index activation_ = 0;
  Lowered<B> result_;
  std::vector<std::pair<Share, Index>> outputs_;  // the same for the input and each layer
  std::optional<typename std::list<ParameterShard<B>>::const_iterator> lent_;
};

}  // namespace dlpar::detail
