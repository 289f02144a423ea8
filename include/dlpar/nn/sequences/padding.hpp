// Samples of unequal length are filled up with a padding token. A layer that must pass over those
// reads the tokens beside its own input.
#pragma once

#include <concepts>
#include <optional>
#include <string>

#include <dlpar/core/settings.hpp>
#include <dlpar/graph/wiring.hpp>

namespace dlpar::detail {

constexpr void require_sequence(const Shape& input) {
  if (!is_sequence(input)) throw ShapeError("it needs a sequence, [tokens, features]");
}

/// Adds a layer that has a `padding_token`, with the network's tokens as its last input if so.
template <class W, Layer L, std::same_as<Node>... Others>
constexpr Node add_with_padding(const W& wiring, const L& layer, const Node& first,
                                const Others&... others) {
  if (!layer.padding_token) return wiring.join(layer, first, others...);
  const TokenSource& source = first.tokens;
  if (source.is_ambiguous)
    throw ShapeError(
        text(L::name,
             " has a padding_token, but its sequence comes from several inputs of tokens; give a "
             "padding_idx to just the Embedding whose tokens have the padding"));
  const Node tokens = source.count > 0 ? Node{source.layer, {source.count}} : wiring.input();
  if (*layer.padding_token < 0) throw ShapeError("padding_token must not be negative");
  if (!is_sequence(first.shape) || tokens.shape != Shape{first.shape[0]}) {
    throw ShapeError(text(L::name, " finds its padding_token in the network's input, which is ",
                          tokens.shape, " and so no token for each row of ", first.shape));
  }
  return wiring.join(layer, first, others..., tokens);
}

inline std::string with_padding(const std::string& settings, std::optional<Index> token) {
  return token ? joined(settings, list_settings({{"padding_token", *token}})) : settings;
}

}  // namespace dlpar::detail
