// What a plan decides. It changes who computes what and, unless it asks for a variable batch,
// never the mathematics.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <dlpar/core/finite.hpp>
#include <dlpar/graph/layer_info.hpp>

namespace dlpar {

enum class Placement : std::uint8_t {
  by_samples,  ///< Each worker has the whole layer and some samples. Gradients are summed.
  by_outputs,  ///< Each worker has some outputs and sees all samples. Activations travel instead.
  by_inputs,   ///< Each worker has some inputs and sees all samples. Outputs are summed.
  by_tokens    ///< Like `by_samples`, but a sequence may be shared: sequence parallelism.
};

/// How the samples of K workers reach the split layers: Krizhevsky's (a), (b) and (c).
enum class Scheme : std::uint8_t {
  all_at_once,  ///< One pass over all samples.
  take_turns,   ///< K passes, each over the samples of one worker.
  slices        ///< K passes, each over a Kth of every worker's samples.
};

/// What workers that hold the same weights divide among themselves.
enum class Sharding : std::uint8_t {
  none,
  state,      ///< The optimizer's state: ZeRO stage 1.
  gradients,  ///< That and the summed gradients: ZeRO stage 2.
  weights     ///< Those and the weights, which are gathered for each use: ZeRO stage 3.
};

/// The order in which a stage of a pipeline takes its micro-batches. Both are equally fast.
enum class PipelineSchedule : std::uint8_t {
  one_forward_one_backward,  ///< 1F1B: a stage holds no more of them than there are stages.
  gpipe                      ///< All forward, and then all backward. A stage holds them all.
};

/// The layers are cut into consecutive stages. Each has an equal share of the workers, which follow
/// the rest of the plan among themselves.
struct Pipeline {
  int stages = 1;  ///< With `cuts` it may be left out.
  PipelineSchedule schedule = PipelineSchedule::one_forward_one_backward;
  /// The layer or block with which each stage but the first begins, such as "layers.6". By default
  /// the performance model balances the stages.
  std::vector<std::string> cuts = {};
};

/// The split layers are updated after every pass, from the mean over its samples. Later passes see
/// newer weights, so this is not the one-worker result.
struct VariableBatch {
  /// Their rate over that of the other layers. By default the pass's share of the batch, which is
  /// the linear scaling rule.
  std::optional<double> lr_factor = std::nullopt;
  double decay_factor = 1;  ///< Likewise for their weight decay.
};

struct Arrangement {
  std::vector<Placement> placements;  ///< One for each layer.
  /// The workers among which a layer is split, or 0 for all. Such groups are replicas of each
  /// other.
  int group_size = 0;
  Sharding sharding = Sharding::none;
  Scheme scheme = Scheme::all_at_once;
  std::optional<VariableBatch> variable_batch = std::nullopt;
  Pipeline pipeline = {};

  /// The number of layers, if none is split.
  Index first_split() const {
    Index layer = 0;
    while (layer < std::ssize(placements) && placements[layer] == Placement::by_samples) ++layer;
    return layer;
  }
  bool splits() const { return first_split() < std::ssize(placements); }
};

namespace detail {

inline const char* words_for(Placement placement) {
  // nvcc would misspell a deduced type here, wherever it met that type again.
  constexpr std::array<const char*, 4> words{"by samples", "by outputs", "by inputs", "by tokens"};
  return words.at(static_cast<int>(placement));
}

inline bool splits_weights(Placement placement) {
  return placement == Placement::by_outputs || placement == Placement::by_inputs;
}

/// Null if there is none.
inline const char* obstacle_to(Placement placement, const LayerInfo& layer) {
  if (placement == Placement::by_samples) return nullptr;
  if (placement == Placement::by_tokens) {
    const bool can = layer.token_use == TokenUse::each_alone && is_sequence(layer.input) &&
                     is_sequence(layer.output);
    return can ? nullptr : "it does not work on each token of a sequence alone";
  }
  if (layer.divisible == Divisible::table_rows)
    return placement == Placement::by_inputs ? nullptr : "its table is split by inputs";
  if (layer.divisible < Divisible::channelwise) return "it can be divided only by samples";
  if (placement == Placement::by_inputs && layer.divisible != Divisible::outputs_or_inputs) {
    return "its output is no sum over its inputs";
  }
  for (const Shape& shape : {layer.input, layer.output}) {
    if (is_sequence(shape) && layer.token_use != TokenUse::unknown) continue;
    if (shape.rank() != 1 && shape.rank() != 3) return "its samples are neither flat nor images";
  }
  if (layer.divisible == Divisible::channelwise &&
      features_of(layer.output) % features_of(layer.input) != 0) {
    return "a channelwise layer has equally many outputs for each channel";
  }
  for (const ParameterSpec& spec : layer.parameters) {
    if (spec.shape[0] != features_of(layer.output))
      return "a parameter does not have a row for each output";
  }
  return nullptr;
}

/// For a layer whose weights are those of one that is placed so.
inline Placement placement_beside(const LayerInfo& layer, Placement of_owner) {
  return layer.tied_weight.empty() || !splits_weights(of_owner) ? of_owner : Placement::by_outputs;
}

inline bool fits_tie(Placement placement, const LayerInfo& layer, Placement of_owner) {
  return splits_weights(of_owner) ? placement == placement_beside(layer, of_owner)
                                  : !splits_weights(placement);
}

inline void validate(const Arrangement& arrangement, std::span<const LayerInfo> layers) {
  if (arrangement.placements.size() != layers.size())
    throw Error("the plan must place every layer");
  for (std::size_t i = 0; i < layers.size(); ++i) {
    const Placement placement = arrangement.placements[i];
    if (const char* const obstacle = obstacle_to(placement, layers[i])) {
      throw Error(
          text(layers[i].title(), " cannot be split ", words_for(placement), ": ", obstacle));
    }
    const std::optional<Index> table = layers[i].tied_layer;
    if (!table || fits_tie(placement, layers[i], arrangement.placements[*table])) continue;
    throw Error(text(layers[i].title(), " has the weight of ", layers[*table].title(),
                     ", so either both keep it whole, or ",
                     layers[i].tied_weight.empty()
                         ? "both are split alike"
                         : "the first is split by outputs and the second by inputs"));
  }
  if (!arrangement.variable_batch) return;
  if (!arrangement.splits()) throw Error("a variable batch needs a layer that is split");
  if (arrangement.scheme == Scheme::all_at_once) {
    throw Error("a variable batch needs several passes: Scheme::take_turns or Scheme::slices");
  }
  for (const double factor : {arrangement.variable_batch->lr_factor.value_or(1),
                              arrangement.variable_batch->decay_factor}) {
    if (is_finite(factor) && factor >= 0) continue;
    throw Error(text("a variable batch's lr_factor and decay_factor cannot be ", factor));
  }
}

/// In lines, for workers to compare.
inline std::string describe(const Arrangement& arrangement, std::span<const LayerInfo> layers) {
  std::string lines;
  for (std::size_t i = 0; i < std::min(layers.size(), arrangement.placements.size()); ++i) {
    const LayerInfo& layer = layers[i];
    lines += text("layer ", layer.path, " (", layer.name, ", ", layer.input, " to ", layer.output);
    for (const ParameterSpec& spec : layer.parameters)
      lines +=
          text(", ", spec.name, ' ', spec.shape, spec.change == Change::never ? " frozen" : "");
    if (layer.source + 1 != static_cast<Index>(i)) lines += text(", from ", layer.source);
    for (const Index other : layer.other_sources) lines += text(", with ", other);
    if (layer.recomputed_from) lines += text(", recomputed from ", *layer.recomputed_from);
    lines += text(", ", words_for(arrangement.placements[i]), ")\n");
  }
  const Pipeline& pipeline = arrangement.pipeline;
  lines +=
      text("stages ", pipeline.stages, "\nschedule ", static_cast<int>(pipeline.schedule), '\n');
  for (const std::string& cut : pipeline.cuts) lines += text("a cut at ", cut, '\n');
  return lines + text("group size ", arrangement.group_size, "\nsharding ",
                      static_cast<int>(arrangement.sharding), "\nscheme ",
                      static_cast<int>(arrangement.scheme), '\n',
                      arrangement.variable_batch ? "a variable batch\n" : "no variable batch\n");
}

}  // namespace detail
}  // namespace dlpar
