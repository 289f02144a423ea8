// What a trainer is, whatever its plan.
#pragma once

#include <span>
#include <string>
#include <vector>

#include <dlpar/core/description.hpp>
#include <dlpar/core/digest.hpp>
#include <dlpar/core/settings.hpp>
#include <dlpar/graph/graph.hpp>
#include <dlpar/plan/options.hpp>

namespace dlpar::detail {

struct TrainerDescription {
  Description network;    ///< What gives the weights their meaning.
  Description objective;  ///< The loss, and what layers do only in training.
  Description optimizer;  ///< All that a run may change on the way.
};

/// The function that the network computes when it serves. Sizes are left to the weights, since a
/// network may serve larger images than it was trained on.
inline Description describe_network(std::span<const LayerInfo> layers) {
  Description network;
  std::vector<Index> numbers;  // Of each layer's output, without those that change nothing.
  const auto number_of = [&](Index layer) { return layer < 0 ? layer : numbers[layer]; };
  for (const LayerInfo& layer : layers) {
    const Index source = number_of(layer.source);
    const Index number = std::ssize(network.facts());
    numbers.push_back(layer.acts_only_in_training ? source : number);
    if (layer.acts_only_in_training) continue;
    std::string words = joined(std::string(layer.name), layer.settings);
    if (source != number - 1) words += text(" from=", source);
    for (const Index other : layer.other_sources) words += text(" with=", number_of(other));
    if (layer.is_repeated) words += text(" shared=", number_of(layer.tied_layer.value_or(-1)));
    network.add(text("layer ", number), words, layer.path.empty() ? "" : "layer " + layer.path);
  }
  return network;
}

inline Description describe_objective(std::span<const LayerInfo> layers, const std::string& loss) {
  Description objective;
  objective.add("the loss", loss);
  for (std::size_t i = 0; i < layers.size(); ++i) {
    const LayerInfo& layer = layers[i];
    if (layer.training_settings.empty()) continue;
    objective.add(text("the training of layer ", i), layer.training_settings, layer.title());
  }
  return objective;
}

inline Description describe_optimizer(const Graph& graph, const std::string& rule,
                                      const GradientOptions& gradients) {
  std::string frozen;
  std::string decaying;
  for (const Graph::Parameter& parameter : graph.parameters()) {
    frozen += parameter.spec.change == Change::never ? '1' : '0';
    decaying += parameter.decays ? '1' : '0';
  }
  Description optimizer;
  optimizer.add("the optimizer", rule);
  optimizer.add("clip_norm", gradients.clip_norm ? exact_text(*gradients.clip_norm) : "none");
  optimizer.add("the frozen parameters", digest_of(frozen));
  optimizer.add("the parameters that decay", digest_of(decaying));
  std::string factors;
  bool has_factors = false;
  for (const Graph::Parameter& parameter : graph.parameters()) {
    factors += exact_text(parameter.lr_factor) + ' ';
    has_factors = has_factors || parameter.lr_factor != 1;
  }
  if (has_factors) optimizer.add("lr_factors", digest_of(factors));
  return optimizer;
}

}  // namespace dlpar::detail
