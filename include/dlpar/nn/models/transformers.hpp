// GPT-2, Llama and ViT, as Hugging Face's `transformers` computes and starts them. The defaults are
// those of the smallest GPT-2, of SmolLM2-135M and of ViT-B/16.
#pragma once

#include <optional>

#include <dlpar/nn/layers/conv2d.hpp>
#include <dlpar/nn/sequences/embedding.hpp>
#include <dlpar/nn/sequences/image_tokens.hpp>
#include <dlpar/nn/sequences/position_embedding.hpp>
#include <dlpar/nn/sequences/token_pool.hpp>
#include <dlpar/nn/sequences/transformer.hpp>

namespace dlpar {
namespace detail {

/// Of a model that has `embed_tokens`.
template <class W>
constexpr Node add_language_head(const W& w, const Node& x, Index vocabulary, bool tied,
                                 double deviation) {
  if (tied) return w.add("lm_head", TiedLinear{vocabulary, "embed_tokens.weight"}, x);
  return w.add("lm_head", Linear{.features = vocabulary, .bias = false, .deviation = deviation}, x);
}

/// `std::sqrt` is not `constexpr`.
constexpr double root_of(Index number) {
  const auto square = static_cast<double>(std::max<Index>(number, 1));
  double root = square;
  for (int i = 0; i < 64; ++i) root = (root + square / root) / 2;
  return root;
}

}  // namespace detail

namespace models {

/// Radford et al. (2019). It follows an `Input` of up to `positions` tokens.
struct Gpt2 {
  Index vocabulary = 50257;
  Index positions = 1024;
  Index width = 768;
  Index layers = 12;
  Index heads = 12;
  Index mlp_width = 4 * width;
  Activation activation = Activation::tanh_gelu;
  double eps = 1e-5;
  double dropout = 0.1;  ///< Of each branch's result.
  double embedding_dropout = dropout;
  double attention_dropout = dropout;
  bool tied = true;
  double deviation = 0.02;

  template <class W>
  constexpr Node wire(const W& w, const Node& input) const {
    const double of_branch = deviation / dlpar::detail::root_of(2 * layers);
    const TransformerBlock block{.attention = {.heads = heads,
                                               .causal = true,
                                               .dropout = attention_dropout,
                                               .deviation = deviation,
                                               .output_deviation = of_branch},
                                 .mlp = {.features = mlp_width,
                                         .activation = activation,
                                         .deviation = deviation,
                                         .output_deviation = of_branch},
                                 .eps = eps,
                                 .dropout = dropout};
    Node x = w.add("embed_tokens", Embedding{vocabulary, width, deviation}, input);
    x = w.add("embed_positions", PositionEmbedding{positions, deviation}, x);
    x = w.add(Transformer{layers, block}, w.add(dlpar::detail::DropoutIfAny{embedding_dropout}, x));
    return dlpar::detail::add_language_head(w, x, vocabulary, tied, deviation);
  }
};

/// Touvron et al. (2023). It follows an `Input` of any number of tokens.
struct Llama {
  Index vocabulary = 49152;
  Index positions = 8192;  ///< For which it is meant. Nothing that it computes depends on this.
  Index width = 576;
  Index layers = 30;
  Index heads = 9;
  Index key_heads = 3;
  Index head_size = 0;  ///< By default the width over the heads.
  Index mlp_width = 1536;
  Activation activation = Activation::silu;
  Rotary rotary = {.base = 100000};
  double eps = 1e-5;
  double attention_dropout = 0;
  bool attention_bias = false;
  bool mlp_bias = false;
  bool tied = true;
  std::optional<Index> padding_idx = std::nullopt;  ///< See `Embedding`.
  double deviation = 1.0 / 24;

  template <class W>
  constexpr Node wire(const W& w, const Node& input) const {
    const TransformerBlock block{.attention = {.heads = heads,
                                               .key_heads = key_heads,
                                               .head_size = head_size,
                                               .causal = true,
                                               .rotary = rotary,
                                               .dropout = attention_dropout,
                                               .bias = attention_bias,
                                               .deviation = deviation},
                                 .mlp = {.features = mlp_width,
                                         .activation = activation,
                                         .gated = true,
                                         .bias = mlp_bias,
                                         .deviation = deviation},
                                 .norm = Norm::rms,
                                 .eps = eps};
    const Node x =
        w.add("embed_tokens", Embedding{vocabulary, width, deviation, padding_idx}, input);
    return dlpar::detail::add_language_head(w, w.add(Transformer{layers, block}, x), vocabulary,
                                            tied, deviation);
  }
};

/// Dosovitskiy et al. (2021). It follows an `Input` of an image.
struct Vit {
  Index classes = 1000;
  Size2 patch = 16;
  Index width = 768;
  Index layers = 12;
  Index heads = 12;
  Index mlp_width = 4 * width;
  Activation activation = Activation::gelu;
  double eps = 1e-12;
  double dropout = 0;  ///< Of the embeddings, and of each branch's result.
  double attention_dropout = 0;
  bool qkv_bias = true;
  double deviation = 0.02;

  template <class W>
  constexpr Node wire(const W& w, const Node& input) const {
    const TransformerBlock block{
        .attention = {.heads = heads,
                      .dropout = attention_dropout,
                      .bias = qkv_bias,
                      .output_bias = true,
                      .deviation = deviation},
        .mlp = {.features = mlp_width, .activation = activation, .deviation = deviation},
        .eps = eps,
        .dropout = dropout};
    Node x = w.add(
        "embed_patches",
        Conv2d{
            .channels = width, .kernel = patch, .stride = patch, .init = Init::transformer_normal},
        input);
    x = w.add(ClassToken{deviation}, w.add(FlattenPixels{}, x));
    x = w.add("embed_positions", PositionEmbedding{.deviation = deviation}, x);
    x = w.add(Transformer{layers, block}, w.add(dlpar::detail::DropoutIfAny{dropout}, x));
    return w.add("classifier", Linear{.features = classes, .deviation = deviation},
                 w.add(FirstToken{}, x));
  }
};

}  // namespace models
}  // namespace dlpar
