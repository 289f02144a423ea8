#pragma once

#include <optional>

#include <dlpar/nn/layers/linear.hpp>
#include <dlpar/nn/sequences/dot_product_attention.hpp>
#include <dlpar/nn/sequences/rotary.hpp>

namespace dlpar {

/// Self-attention with its four projections: `q_proj`, `k_proj`, `v_proj` and `o_proj`. It keeps
/// its input's shape, and its memory is linear in the number of tokens.
struct Attention {
  Index heads = 0;
  Index key_heads = heads;  ///< With fewer, neighbouring heads share their keys and values.
  Index head_size = 0;      ///< By default the input's features over the heads.
  bool causal = false;      ///< Then no token sees a later one.
  std::optional<Rotary> rotary = std::nullopt;
  std::optional<Index> padding_token = std::nullopt;  ///< No token sees these.
  double dropout = 0;                                 ///< Of the probabilities.
  bool bias = true;
  bool output_bias = bias;
  double deviation = 0.02;  ///< Of the first weights.
  double output_deviation = deviation;

  template <class W>
  constexpr Node wire(const W& w, const Node& input) const {
    const Index size = checked_head_size(input.shape);
    const auto project = [&](const char* label, Index count, bool turns) {
      const Node plain = w.add(
          label, Linear{.features = count * size, .bias = bias, .deviation = deviation}, input);
      return turns && rotary ? w.add(label, detail::Rotation{*rotary, size, key_heads}, plain)
                             : plain;
    };
    const Node queries = project("q_proj", heads, true);
    const Node keys = project("k_proj", key_heads, true);
    const Node values = project("v_proj", key_heads, false);
    const detail::DotProductAttention attend{heads, key_heads, causal, dropout, padding_token};
    return w.add(
        "o_proj",
        Linear{.features = input.shape[1], .bias = output_bias, .deviation = output_deviation},
        detail::add_with_padding(w, attend, queries, keys, values));
  }

 private:
  constexpr Index checked_head_size(const Shape& input) const {
    using detail::text;
    if (!detail::is_sequence(input))
      throw ShapeError(text("Attention needs a sequence, [tokens, features], not ", input));
    if (heads < 1 || key_heads < 1 || heads % key_heads != 0)
      throw ShapeError(text("Attention: its ", heads, " heads must be a positive multiple of its ",
                            key_heads, " key_heads"));
    if (head_size < 0) throw ShapeError("Attention: head_size must not be negative");
    if (head_size == 0 && input[1] % heads != 0)
      throw ShapeError(text("Attention: ", heads, " heads do not divide ", input[1],
                            " features; give a head_size"));
    return head_size > 0 ? head_size : input[1] / heads;
  }
};

}  // namespace dlpar
