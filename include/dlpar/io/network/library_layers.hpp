// Every layer that a file can name.
#pragma once

#include <any>
#include <concepts>

#include <dlpar/graph/builder.hpp>
#include <dlpar/nn/layers/activations.hpp>
#include <dlpar/nn/layers/batch_norm.hpp>
#include <dlpar/nn/layers/conv1d.hpp>
#include <dlpar/nn/layers/dropout.hpp>
#include <dlpar/nn/layers/flatten.hpp>
#include <dlpar/nn/layers/global_avg_pool.hpp>
#include <dlpar/nn/layers/group_norm.hpp>
#include <dlpar/nn/layers/layer_norm.hpp>
#include <dlpar/nn/layers/layer_scale.hpp>
#include <dlpar/nn/layers/leaky_relu.hpp>
#include <dlpar/nn/layers/linear.hpp>
#include <dlpar/nn/layers/local_response_norm.hpp>
#include <dlpar/nn/layers/pixel_linear.hpp>
#include <dlpar/nn/layers/pooling.hpp>
#include <dlpar/nn/layers/relu.hpp>
#include <dlpar/nn/layers/stochastic_depth.hpp>
#include <dlpar/nn/layers/upsample.hpp>
#include <dlpar/nn/sequences/dot_product_attention.hpp>
#include <dlpar/nn/sequences/embedding.hpp>
#include <dlpar/nn/sequences/image_tokens.hpp>
#include <dlpar/nn/sequences/mlp.hpp>
#include <dlpar/nn/sequences/position_embedding.hpp>
#include <dlpar/nn/sequences/recurrent.hpp>
#include <dlpar/nn/sequences/rms_norm.hpp>
#include <dlpar/nn/sequences/rotary.hpp>
#include <dlpar/nn/sequences/token_pool.hpp>

namespace dlpar::detail {

template <ListsItsFields... Ls>
struct LayerTypes {
  /// With each one's defaults.
  template <class Visit>
  static void for_each(const Visit& visit) {
    (visit(Ls{}), ...);
  }

  /// Calls `visit` with the layer in its own type, and returns whether it is one of these.
  template <class Visit>
  static bool with_type(const LayerInfo& layer, const Visit& visit) {
    const auto offer = [&](const auto* typed) {
      if (typed != nullptr) visit(*typed);
      return typed != nullptr;
    };
    return (offer(std::any_cast<Ls>(&layer.value)) || ...);
  }
};

using LibraryLayers =
    LayerTypes<Conv2d, Linear, MaxPool2d, AvgPool2d, GlobalAvgPool, Flatten, ReLU, ReLU6, LeakyReLU,
               GELU, TanhGELU, SiLU, Tanh, Sigmoid, Dropout, StochasticDepth, BatchNorm, LayerNorm,
               GroupNorm, RMSNorm, LocalResponseNorm, PixelLinear, LayerScale, ConvTranspose2d,
               AlongRow<Conv2d>, AlongRow<ConvTranspose2d>, Upsample, Reshape, Transpose, Slice,
               Embedding, TiedLinear, PositionEmbedding, ClassToken, FlattenPixels, Rotation,
               DotProductAttention, TokenPool, RecurrentInput, Recurrence<LstmCell>,
               Recurrence<GruCell>, BothDirections, SumOfTwo, ProductOfTwo, Broadcasting<false>,
               Broadcasting<true>, Concatenation>;

/// A graph of the library's layers, with stages for `B`.
template <Backend B>
Graph runnable_graph(const Graph& described) {
  Graph graph(described.input_shape());
  for (const LayerInfo& info : described.layers()) {
    const Path path{nullptr, std::string_view(info.path)};
    const Site site{path,
                    {info.source, info.input},
                    info.other_sources,
                    info.output,
                    {.is_repeated = info.is_repeated}};
    LibraryLayers::with_type(info, [&](const auto& layer) { add_layer<B>(graph, layer, site); });
  }
  const Index last = described.output() - 1;
  graph.end_with(last, {.input = graph.input_shape(),
                        .inputs = described.inputs(),
                        .packed_outputs = last,
                        .outputs = described.outputs()});
  return graph;
}

}  // namespace dlpar::detail
