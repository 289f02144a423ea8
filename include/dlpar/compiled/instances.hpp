// The templates that dlpar::compiled holds: the CPU back end and the library's own layers, losses
// and optimizers, in `float` and `double`.
#pragma once

#include <dlpar/backend/cpu/cpu.hpp>
#include <dlpar/graph/builder.hpp>
#include <dlpar/nn/layers/activations.hpp>
#include <dlpar/nn/layers/batch_norm.hpp>
#include <dlpar/nn/layers/conv1d.hpp>
#include <dlpar/nn/layers/conv2d.hpp>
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
#include <dlpar/nn/losses/any_loss.hpp>
#include <dlpar/nn/losses/element_losses.hpp>
#include <dlpar/nn/losses/independent_logistic.hpp>
#include <dlpar/nn/losses/losses.hpp>
#include <dlpar/nn/losses/softmax_cross_entropy.hpp>
#include <dlpar/optim/adamw.hpp>
#include <dlpar/optim/any_optimizer.hpp>
#include <dlpar/optim/krizhevsky_sgd.hpp>
#include <dlpar/optim/lars.hpp>
#include <dlpar/optim/sgd.hpp>

// clang-format off
// NOLINTBEGIN(bugprone-macro-parentheses)
#define DLPAR_LAYER_INSTANCES(kind, B)                                      \
  kind void add_layer<B>(Graph&, const AlongRow<Conv2d>&, const Site&); \
  kind void add_layer<B>(Graph&, const AlongRow<ConvTranspose2d>&, const Site&); \
  kind void add_layer<B>(Graph&, const Broadcasting<false>&, const Site&); \
  kind void add_layer<B>(Graph&, const Broadcasting<true>&, const Site&); \
  kind void add_layer<B>(Graph&, const ConvTranspose2d&, const Site&); \
  kind void add_layer<B>(Graph&, const GroupNorm&, const Site&); \
  kind void add_layer<B>(Graph&, const LeakyReLU&, const Site&); \
  kind void add_layer<B>(Graph&, const ProductOfTwo&, const Site&); \
  kind void add_layer<B>(Graph&, const Reshape&, const Site&); \
  kind void add_layer<B>(Graph&, const Slice&, const Site&); \
  kind void add_layer<B>(Graph&, const Transpose&, const Site&); \
  kind void add_layer<B>(Graph&, const Upsample&, const Site&); \
  kind void add_layer<B>(Graph&, const AvgPool2d&, const Site&);            \
  kind void add_layer<B>(Graph&, const BatchNorm&, const Site&);            \
  kind void add_layer<B>(Graph&, const Concatenation&, const Site&);        \
  kind void add_layer<B>(Graph&, const Conv2d&, const Site&);               \
  kind void add_layer<B>(Graph&, const Dropout&, const Site&);              \
  kind void add_layer<B>(Graph&, const Flatten&, const Site&);              \
  kind void add_layer<B>(Graph&, const GELU&, const Site&);                 \
  kind void add_layer<B>(Graph&, const GlobalAvgPool&, const Site&);        \
  kind void add_layer<B>(Graph&, const LayerNorm&, const Site&);            \
  kind void add_layer<B>(Graph&, const LayerScale&, const Site&);           \
  kind void add_layer<B>(Graph&, const Linear&, const Site&);               \
  kind void add_layer<B>(Graph&, const LocalResponseNorm&, const Site&);    \
  kind void add_layer<B>(Graph&, const MaxPool2d&, const Site&);            \
  kind void add_layer<B>(Graph&, const PixelLinear&, const Site&);          \
  kind void add_layer<B>(Graph&, const ReLU&, const Site&);                 \
  kind void add_layer<B>(Graph&, const ReLU6&, const Site&);                \
  kind void add_layer<B>(Graph&, const Sigmoid&, const Site&);              \
  kind void add_layer<B>(Graph&, const SiLU&, const Site&);                 \
  kind void add_layer<B>(Graph&, const StochasticDepth&, const Site&);      \
  kind void add_layer<B>(Graph&, const SumOfTwo&, const Site&);             \
  kind void add_layer<B>(Graph&, const Tanh&, const Site&)

#define DLPAR_INSTANCES(kind, B)                                                         \
  kind std::unique_ptr<AnyBackend> make_backend<B>(const CpuOptions&, int);              \
  kind std::unique_ptr<AnyStage> erase_stage<B>(const AnyStageSetup&, TypedStageMaker<B>); \
  kind AnyLoss erase_loss<B>(const BCEWithLogitsLoss&, const Shape&); \
  kind AnyLoss erase_loss<B>(const HuberLoss&, const Shape&); \
  kind AnyLoss erase_loss<B>(const L1Loss&, const Shape&); \
  kind AnyLoss erase_loss<B>(const OutputGradient&, const Shape&); \
  kind class LossSum<B>; \
  kind AnyLoss erase_loss<B>(const IndependentLogistic&, const Shape&);                  \
  kind AnyLoss erase_loss<B>(const MeanSquaredError&, const Shape&);                     \
  kind AnyLoss erase_loss<B>(const SoftmaxCrossEntropy&, const Shape&);                  \
  kind AnyOptimizer erase_optimizer<B>(const AdamW&);                                    \
  kind AnyOptimizer erase_optimizer<B>(const KrizhevskySgd&);                            \
  kind AnyOptimizer erase_optimizer<B>(const Lars&);                                     \
  kind AnyOptimizer erase_optimizer<B>(const Sgd&);                                      \
  DLPAR_LAYER_INSTANCES(kind, B)
// NOLINTEND(bugprone-macro-parentheses)
// clang-format on

namespace dlpar::detail {

DLPAR_INSTANCES(extern template, Cpu<float>);
DLPAR_INSTANCES(extern template, Cpu<double>);
DLPAR_LAYER_INSTANCES(extern template, void);

}  // namespace dlpar::detail
