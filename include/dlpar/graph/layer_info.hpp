#pragma once

#include <algorithm>
#include <any>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <dlpar/core/settings.hpp>
#include <dlpar/graph/wiring.hpp>

namespace dlpar {

/// What a plan may know of a layer.
struct LayerInfo {
  std::string_view name;  ///< Of its kind.
  Divisible divisible = Divisible::samples_only;
  Shape input;
  Shape output;
  std::vector<ParameterSpec> parameters;
  std::string path;   ///< "3", or "layer1.0.conv1".
  Index source = -1;  ///< The layer whose output it reads; -1 for the network's input.
  std::vector<Index> other_sources;  ///< Of a join.
  Index integer_inputs = 0;
  Index flops = 0;  ///< Forward, for one sample.

  // For the library.
  std::optional<detail::ConvProblem> convolution;
  /// For fusion: a layer may add itself to the epilogue of an earlier one that absorbs it.
  std::function<bool(detail::Epilogue&)> join;
  std::function<bool(const detail::Epilogue&)> absorbs = {};
  detail::Fusion fusion = detail::Fusion::none;
  std::optional<double> eps_of_fold = std::nullopt;      ///< Of a `BatchNorm`.
  std::optional<Index> statistics_group = std::nullopt;  ///< Likewise.
  std::string settings = {};
  std::string training_settings = {};
  bool acts_only_in_training = false;
  TokenUse token_use = TokenUse::unknown;
  Index head_groups = 0;
  std::string parameter_suffix = {};
  std::string tied_weight = {};  ///< The name of the table that is its first parameter.
  std::optional<Index> tied_layer = std::nullopt;  ///< That has it, or that this layer repeats.
  std::optional<Index> recomputed_from = std::nullopt;  ///< The first layer of its `Recomputed`.
  bool is_repeated = false;  ///< Whether all its parameters are those of an earlier layer.
  bool is_shared = false;    ///< Whether it is that, or such an earlier one.
  std::optional<Index> first_of_slice = std::nullopt;  ///< Of a `Slice` of a flat input.
  /// Only the library's layers have these four.
  std::string_view stored_type = {};
  std::function<void(detail::FieldVisitor&)> list_fields = {};
  std::any value = {};
  bool takes_bfloat16 = false;  ///< See `StageSetup::is_narrow`.

  Index groups() const { return parameters.empty() ? 1 : parameters[0].groups; }
  bool joins() const { return !other_sources.empty(); }
  bool reads(Index layer) const {
    return source == layer || std::count(other_sources.begin(), other_sources.end(), layer) > 0;
  }
  bool makes_sequences() const {
    return token_use != TokenUse::unknown && detail::is_sequence(output);
  }
  bool is_worth_splitting() const {
    return !parameters.empty() && divisible != Divisible::samples_suffice;
  }
  bool has(Change change) const {
    return std::any_of(parameters.begin(), parameters.end(),
                       [&](const ParameterSpec& spec) { return spec.change == change; });
  }

  /// For messages.
  std::string title() const { return detail::text("layer ", path, " (", name, ')'); }
  std::string name_of(const ParameterSpec& spec) const {
    return detail::text(path, path.empty() ? "" : ".", spec.name, parameter_suffix);
  }
};

namespace detail {

template <Layer L>
LayerInfo info_of(const L& layer, const Site& site) {
  const Shape& input = site.input.shape;
  LayerInfo info{L::name,
                 divisibility_of<L>(),
                 input,
                 site.output,
                 parameters_of(layer, input),
                 site.path.spelt(),
                 site.input.layer,
                 {site.others.begin(), site.others.end()},
                 integer_inputs_of(layer),
                 flops_of(layer, input),
                 std::nullopt,
                 nullptr};
  if constexpr (requires { layer.convolution(input); }) info.convolution = layer.convolution(input);
  if constexpr (requires(Epilogue epilogue) { layer.join(epilogue); })
    info.join = [layer](Epilogue& epilogue) { return layer.join(epilogue); };
  if constexpr (requires { layer.absorbs(input, Epilogue{}); })
    info.absorbs = [layer, input](const Epilogue& more) { return layer.absorbs(input, more); };
  if constexpr (requires { requires std::same_as<decltype(L::fusion), const FusionOf<L>>; })
    info.fusion = L::fusion.part;
  if constexpr (requires { layer.eps_of_fold(); }) info.eps_of_fold = layer.eps_of_fold();
  if constexpr (requires { layer.statistics_group(); })
    info.statistics_group = layer.statistics_group();
  if (info.fusion == Fusion::rows) info.token_use = TokenUse::each_alone;
  if constexpr (requires { TokenUse{layer.token_use()}; }) info.token_use = layer.token_use();
  if constexpr (divisibility_of<L>() == Divisible::heads) info.head_groups = layer.head_groups();
  if constexpr (requires { layer.parameter_suffix(); })
    info.parameter_suffix = layer.parameter_suffix();
  if constexpr (requires { layer.tied_weight(); }) info.tied_weight = layer.tied_weight();
  if constexpr (std::same_as<L, Slice>) {
    if (input.rank() == 1) info.first_of_slice = layer.range_of(input).begin;
  }
  if constexpr (ListsItsFields<L>) {
    info.value = layer;
    info.takes_bfloat16 = requires { requires L::takes_bfloat16; };
    info.stored_type = stored_type<L>();
    info.list_fields = [layer](FieldVisitor& visitor) { L(layer).list_fields({visitor}); };
  }
  info.recomputed_from = site.marks.recomputed_from;
  info.is_repeated = site.marks.is_repeated && !info.parameters.empty();
  info.settings = settings_of(layer);
  info.training_settings = training_settings_of(layer);
  info.acts_only_in_training = requires { requires L::acts_only_in_training; };
  return info;
}

/// The last layer, up to `latest`, past which no earlier branch or tied weight reaches.
inline Index last_clean_cut(std::span<const LayerInfo> layers, Index latest) {
  Index cut = latest;
  for (Index i = std::ssize(layers) - 1; i >= cut; --i) {
    const LayerInfo& layer = layers[i];
    cut = std::min({cut, layer.source + 1, layer.tied_layer.value_or(i)});
    for (const Index other : layer.other_sources) cut = std::min(cut, other + 1);
  }
  return cut;
}

}  // namespace detail
}  // namespace dlpar
