// Transformers that normalise before each branch, with the names of Hugging Face's Llama.
#pragma once

#include <cstdint>

#include <dlpar/nn/layers/dropout.hpp>
#include <dlpar/nn/layers/layer_norm.hpp>
#include <dlpar/nn/sequences/attention.hpp>
#include <dlpar/nn/sequences/mlp.hpp>
#include <dlpar/nn/sequences/rms_norm.hpp>

namespace dlpar {

enum class Norm : std::uint8_t { layer, rms };

namespace detail {

struct ChosenNorm {
  Norm norm;
  double eps;

  template <class W>
  constexpr Node wire(const W& w, const Node& input) const {
    return norm == Norm::rms ? w.add(RMSNorm{eps}, input) : w.add(LayerNorm{eps}, input);
  }
};

}  // namespace detail

/// x += attention(norm(x)); x += mlp(norm(x))
struct TransformerBlock {
  Attention attention = {};
  Mlp mlp = {};
  Norm norm = Norm::layer;
  double eps = 1e-5;
  double dropout = 0;  ///< Of each branch's result.

  template <class W>
  constexpr Node wire(const W& w, const Node& input) const {
    const detail::ChosenNorm normalise{norm, eps};
    const Node attended = w.add("self_attn", attention, w.add("input_layernorm", normalise, input));
    const Node x = w.sum(w.add(detail::DropoutIfAny{dropout}, attended), input);
    const Node mixed = w.add("mlp", mlp, w.add("post_attention_layernorm", normalise, x));
    return w.sum(w.add(detail::DropoutIfAny{dropout}, mixed), x);
  }
};

/// Equal blocks, `layers.0` and so on, and a last `norm`.
struct Transformer {
  Index layers = 1;
  TransformerBlock block = {};

  template <class W>
  constexpr Node wire(const W& w, const Node& input) const {
    if (layers < 0) throw ShapeError("Transformer: layers must not be negative");
    return w.add("norm", detail::ChosenNorm{block.norm, block.eps},
                 w.add("layers", Blocks{*this}, input));
  }

 private:
  struct Blocks {
    const Transformer& all;

    template <class W>
    constexpr Node wire(const W& w, const Node& input) const {
      Node x = input;
      for (Index i = 0; i < all.layers; ++i) x = w.add(i, all.block, x);
      return x;
    }
  };
};

}  // namespace dlpar
