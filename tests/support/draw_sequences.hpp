// Random transformers and recurrent networks.
#pragma once

#include <optional>

#include "support/draw.hpp"

namespace dlpar::test {

inline TransformerBlock draw_block(Draw& draw, std::optional<Index> padding) {
  const Index key_heads = draw.between(1, 3);
  const auto dropout = [&] { return draw.one_in(2) ? 0.2 : 0; };
  return {.attention = {.heads = key_heads * draw.between(1, 2),
                        .key_heads = key_heads,
                        .head_size = draw.one_in(8) ? 18 : 2 * draw.between(1, 3),
                        .causal = draw.one_in(2),
                        .rotary = draw.one_in(2) ? std::optional(Rotary{30}) : std::nullopt,
                        .padding_token = padding,
                        .dropout = dropout(),
                        .bias = draw.one_in(2),
                        .deviation = 0.3},
          .mlp = {.features = draw.between(1, 20),
                  .activation = static_cast<Activation>(draw.between(0, 3)),
                  .gated = draw.one_in(2),
                  .bias = draw.one_in(2),
                  .deviation = 0.3},
          .norm = draw.one_in(2) ? Norm::layer : Norm::rms,
          .eps = 1e-2,  // Padding may be all zeros, whose rounding a tiny one would magnify.
          .dropout = dropout()};
}

template <class Recurrent>
Recurrent draw_recurrent(Draw& draw, std::optional<Index> padding) {
  return {draw.between(1, 9), draw.between(1, 2), draw.one_in(2), 0.2, !draw.one_in(4), padding};
}

/// It reads tokens, signals or images, and classifies each token or the whole.
template <Backend B>
detail::GraphBuilder<B> draw_sequence_network(Draw& draw) {
  const Index tokens = draw.between(1, 9);
  const Index width = draw.between(3, 18);
  const Index vocabulary = draw.between(2, 20);
  const Index source = draw.between(0, 5);
  const bool has_tokens = source > 1;
  const std::optional<Index> padding =
      has_tokens && !draw.one_in(3) ? std::optional<Index>(0) : std::nullopt;
  detail::GraphBuilder<B> layers(has_tokens    ? Shape{tokens}
                                 : source == 0 ? Shape{tokens, width}
                                               : Shape{2, 4, 6});
  if (has_tokens)
    layers.add("embed", Embedding{vocabulary, width, 0.5, draw.one_in(2) ? padding : std::nullopt});
  if (source == 1) layers.add(Sequential{Conv2d{width, 2, 2}, FlattenPixels{}, ClassToken{}});
  if (draw.one_in(2)) layers.add(Sequential{PositionEmbedding{.deviation = 0.5}, Dropout{0.1}});
  for (Index i = draw.between(1, 2); i > 0; --i) {
    const Index kind = draw.between(0, 5);
    if (kind == 0) layers.add(draw_recurrent<Lstm>(draw, padding));
    if (kind == 1) layers.add(draw_recurrent<Gru>(draw, padding));
    if (kind > 1) layers.add(draw_block(draw, padding));
    if (draw.one_in(5))
      layers.add(Residual{Sequential{Mlp{5}, LayerScale{0.5}, StochasticDepth{0.3}}});
  }
  const Index ending = draw.between(0, 7);
  if (ending == 0) layers.add(FirstToken{padding});
  if (ending == 1) layers.add(LastToken{padding});
  if (ending == 2) layers.add(MeanOverTokens{padding});
  if (has_tokens && draw.one_in(2)) {
    if (detail::features_of(layers.output_shape()) != width) layers.add(Linear{width});
    layers.add(TiedLinear{vocabulary, "embed.weight", draw.one_in(2)});
  } else {
    layers.add(Linear{vocabulary});
  }
  if (ending == 3) layers.add(Tanh{});
  return layers;
}

template <Backend B>
DrawnRun<B> draw_sequence_run(Index seed, int most_ranks) {
  Draw draw(seed);
  DrawnRun<B> drawn = draw_settings(draw, seed, draw_sequence_network<B>(draw), most_ranks);
  drawn.run.samples = drawn.run.samples / 3 + 1;
  drawn.run.batch = drawn.run.batch / 3 + 1;
  // Where a query sees only equal keys its gradient is zero, and LARS would magnify the rounding.
  for (const LayerInfo& layer : drawn.run.layers.layers()) {
    if (layer.head_groups > 0 && drawn.run.optimizer == Optimizer::lars)
      drawn.run.optimizer = Optimizer::sgd;
  }
  return drawn;
}

/// Its contexts are longer than a tile of attention.
inline constexpr auto long_transformer =
    Sequential{Input{530}, Embedding{5, 4},
               Attention{.heads = 4,
                         .key_heads = 2,
                         .head_size = 2,
                         .causal = true,
                         .rotary = Rotary{},
                         .padding_token = 0,
                         .dropout = 0.2,
                         .deviation = 0.7},
               Attention{.heads = 1, .padding_token = 0, .deviation = 0.7}, Linear{3}};

}  // namespace dlpar::test
