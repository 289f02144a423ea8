#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <vector>

#include <dlpar/core/finite.hpp>
#include <dlpar/serve/generate.hpp>

namespace dlpar::detail {

inline void require_generator(const Graph& graph) {
  if (graph.vocabulary() == 0 || graph.input_shape().rank() != 1 ||
      !is_sequence(graph.output_shape()))
    throw Error("generate: the network must take tokens, and give logits for each");
  for (const LayerInfo& layer : graph.layers()) {
    if (layer.token_use >= TokenUse::in_order && layer.makes_sequences()) continue;
    throw Error(text("generate: ", layer.title(),
                     layer.token_use == TokenUse::all_together
                         ? " looks at later tokens"
                         : " does not say, with token_use(), that it can take a token at a time"));
  }
}

inline void validate(const GenerateOptions& options) {
  require_count("generate: tokens", options.tokens, 0, Index{1} << 30);
  require_count("generate: top_k", options.top_k, 0, max_vocabulary);
  if (!is_finite(options.temperature) || options.temperature < 0)
    throw Error(text("generate: the temperature cannot be ", options.temperature));
  if (!(options.top_p > 0 && options.top_p <= 1))
    throw Error(text("generate: top_p must be above 0 and at most 1, not ", options.top_p));
}

/// `share` is uniform in [0, 1). It spoils the logits.
inline Index draw_token(std::span<double> logits, const GenerateOptions& options, double share) {
  if (!std::all_of(logits.begin(), logits.end(), is_finite<double>))
    throw DivergenceError("generate: the network's outputs are not finite");
  const Index best = std::max_element(logits.begin(), logits.end()) - logits.begin();
  if (options.temperature == 0) return best;
  const double largest = logits[best];
  for (double& logit : logits) logit = std::exp((logit - largest) / options.temperature);
  const std::span<const double> weights = logits;

  std::vector<Index> tokens(weights.size());
  std::iota(tokens.begin(), tokens.end(), Index{0});
  if (options.top_k > 0 || options.top_p < 1) {
    const Index kept =
        options.top_k > 0 ? std::min(options.top_k, std::ssize(tokens)) : std::ssize(tokens);
    std::partial_sort(tokens.begin(), tokens.begin() + kept, tokens.end(), [&](Index a, Index b) {
      return weights[a] != weights[b] ? weights[a] > weights[b] : a < b;
    });
    tokens.resize(kept);
  }
  std::vector<double> sums(tokens.size());
  double sum = 0;
  for (std::size_t i = 0; i < tokens.size(); ++i) sums[i] = sum += weights[tokens[i]];
  const auto last = std::lower_bound(sums.begin(), sums.end(), options.top_p * sum);
  return tokens[std::upper_bound(sums.begin(), last, share * *last) - sums.begin()];
}

DLPAR_INLINE std::vector<Token> generate(const ModelCore& model, std::span<const Token> prompt,
                                         const GenerateOptions& options) {
  const Graph& graph = model.graph();
  require_generator(graph);
  validate(options);
  if (prompt.empty()) throw Error("generate: the prompt needs at least one token");
  const Index context = graph.input_shape()[0];
  std::vector<Index> all;
  const auto append = [&](Index token) {
    require_count("generate: a token", token, 0, graph.vocabulary() - 1);
    all.push_back(token);
  };
  for (const Token token : prompt) append(token);

  std::vector<Token> made;
  std::vector<double> logits(graph.output_shape()[1]);
  model.with_one_sample([&](ModelCore::Continue show) {
    constexpr Index at_once = 192;  // Each token of a prompt gets logits too, so not all at once.
    const Index first = std::max<Index>(std::ssize(all) - context, 0);
    Range seen{first, first};
    while (std::ssize(made) < options.tokens) {
      if (seen.size() == context) seen.begin = seen.end = std::ssize(all) - ceil_div(context, 2);
      while (seen.end < std::ssize(all)) {
        const Range next = piece(seen.end, at_once, std::ssize(all));
        show(seen.size(), std::span(all).subspan(next.begin, next.size()), logits);
        seen.end = next.end;
      }
      const auto bits = Random(options.seed).bits(std::ssize(made)) >> 11;
      append(draw_token(logits, options, static_cast<double>(bits) * 0x1p-53));
      made.push_back(static_cast<Token>(all.back()));
      if (options.on_token) options.on_token(made.back());
      if (std::count(options.stop.begin(), options.stop.end(), made.back()) > 0) break;
    }
  });
  return made;
}

}  // namespace dlpar::detail
