// The way of one worker's activations through a network: which layers are fused, and how the
// activations move wherever the placement changes. The trainer runs it, and the performance model
// prices it.
#pragma once

#include <optional>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

#include <dlpar/nn/layers/flatten.hpp>
#include <dlpar/plan/micro_batch.hpp>
#include <dlpar/plan/shard.hpp>

namespace dlpar::detail {

/// Activation 0 is the network's input, and leg i makes activation i + 1.
struct Leg {
  enum class Kind : std::uint8_t { layers, to_channels_last, to_logical, redistribute, hand_over };

  Kind kind;
  Share input;
  Share output;
  std::vector<Index> reads;  ///< One activation, or two for a join.
  Range layers = {};         ///< The first, and those that are its epilogue.
  Epilogue epilogue = {};

  bool by_inputs() const { return output.spread == Spread::terms; }
  /// Of a layer's parameters.
  Range rows() const { return (by_inputs() ? output.as(Spread::by_channels) : output).channels(); }
};

/// It takes, and gives, samples in PyTorch's order of elements.
struct Route {
  Share input;
  std::vector<Leg> legs = {};
  std::optional<Index> handover = std::nullopt;
  Index before_loss = 0;  ///< Any further legs only gather split outputs for `predict`.
};

inline bool takes_turns(const Arrangement& arrangement, const Grid& grid) {
  return grid.group_size > 1 && arrangement.splits() && arrangement.scheme != Scheme::all_at_once;
}

class Router {
 public:
  static Route route(std::span<const LayerInfo> layers, const Shape& input,
                     const Arrangement& arrangement, const Grid& grid,
                     bool loss_takes_split_outputs) {
    Router router(layers, input, arrangement, grid);
    router.reorder(Leg::Kind::to_channels_last);
    router.keep_as(-1);
    for (Index layer = 0; layer < std::ssize(layers);) layer = router.add_layers(layer);
    router.add_ending(loss_takes_split_outputs);
    return std::move(router.route_);
  }

 private:
  Router(std::span<const LayerInfo> layers, const Shape& input, const Arrangement& arrangement,
         const Grid& grid)
      : layers_(layers),
        placements_(arrangement.placements),
        first_in_turns_(takes_turns(arrangement, grid)
                            ? last_clean_cut(layers, arrangement.first_split())
                            : -1),
        held_{Spread::by_samples, input, 1, grid.member(), grid.group_size},
        route_{held_},
        outputs_(layers.size() + 1) {}

  void keep_as(Index layer) { outputs_[layer + 1] = {held_, activation_}; }
  void go_to(Index layer) { std::tie(held_, activation_) = outputs_[layer + 1]; }

  Leg& append(Leg::Kind kind, const Share& output) {
    Leg& added = route_.legs.emplace_back(Leg{kind, held_, output, std::vector(1, activation_)});
    held_ = output;
    activation_ = std::ssize(route_.legs);
    return added;
  }

  void reorder(Leg::Kind order) {
    if (stored_channels(held_.sample) > 1) append(order, held_);
  }

  void move_to(Spread spread, Index unit = 1) {
    if (held_.partners == 1 || (held_.spread == spread && held_.unit == unit)) return;
    if (held_.spread == Spread::terms && spread == Spread::whole) move_to(Spread::by_channels);
    append(Leg::Kind::redistribute, held_.as(spread, unit));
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

  /// Returns the first layer that the new leg does not compute.
  Index add_layers(Index layer) {
    const LayerInfo& info = layers_[layer];
    go_to(info.source);
    if (layer == first_in_turns_) {
      route_.handover = std::ssize(route_.legs);
      append(Leg::Kind::hand_over, held_.as(Spread::whole));
      keep_as(info.source);
    }
    Share output = feed(info, placements_[layer]);
    const std::optional<Index> other = feed_other(info);
    const auto [epilogue, next] =
        output.spread == Spread::terms ? std::pair(Epilogue{}, layer + 1) : fuse_followers(layer);
    output.sample = layers_[next - 1].output;

    Leg& leg = append(Leg::Kind::layers, output);
    leg.layers = {layer, next};
    leg.epilogue = epilogue;
    if (other) leg.reads.push_back(*other);
    keep_as(next - 1);
    return next;
  }

  std::pair<Epilogue, Index> fuse_followers(Index layer) const {
    const auto absorbs = layers_[layer].absorbs;
    const auto stays = [&](Index next) {
      return is_only_reader(layers_, next) &&
             (held_.partners == 1 || placements_[next] == placements_[layer]);
    };
    Epilogue epilogue;
    Index next = layer + 1;
    for (; absorbs != nullptr && next < std::ssize(layers_) && stays(next); ++next) {
      Epilogue longer = epilogue;
      if (!layers_[next].join || !layers_[next].join(longer) || !absorbs(longer)) break;
      epilogue = longer;
    }
    return {epilogue, next};
  }

  void add_ending(bool loss_takes_split_outputs) {
    const bool splits_loss =
        loss_takes_split_outputs && held_.spread != Spread::by_samples && held_.sample.rank() == 1;
    if (splits_loss) move_to_channels();
    const Index before_gathering = std::ssize(route_.legs);
    move_to(Spread::by_samples);
    reorder(Leg::Kind::to_logical);
    route_.before_loss = splits_loss ? before_gathering : std::ssize(route_.legs);
  }

  std::span<const LayerInfo> layers_;
  std::span<const Placement> placements_;
  Index first_in_turns_;  // -1 without turns
  // The activation that the next leg will read, and how it is held.
  Share held_;
  Index activation_ = 0;
  Route route_;
  std::vector<std::pair<Share, Index>> outputs_;  // the same for the input and each layer
};

}  // namespace dlpar::detail
