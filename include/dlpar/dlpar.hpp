// All of dlpar that needs only Eigen and threads. Files are in <dlpar/io.hpp>.
#pragma once

// IWYU pragma: begin_exports
#include <dlpar/backend/cpu/conv2d.hpp>
#include <dlpar/backend/cpu/cpu.hpp>
#include <dlpar/backend/cpu/gemm.hpp>
#include <dlpar/comm.hpp>
#include <dlpar/core/math.hpp>
#include <dlpar/core/version.hpp>
#include <dlpar/data/array_dataset.hpp>
#include <dlpar/data/named_batch.hpp>
#include <dlpar/data/stratified.hpp>
#include <dlpar/data/subset.hpp>
#include <dlpar/data/table_transform.hpp>
#include <dlpar/data/transforms/augmented.hpp>
#include <dlpar/data/transforms/channels_last.hpp>
#include <dlpar/nn/blocks/branches.hpp>
#include <dlpar/nn/blocks/sequential.hpp>
#include <dlpar/nn/layers/activations.hpp>
#include <dlpar/nn/layers/batch_norm.hpp>
#include <dlpar/nn/layers/conv1d.hpp>
#include <dlpar/nn/layers/conv2d.hpp>
#include <dlpar/nn/layers/conv_transpose.hpp>
#include <dlpar/nn/layers/dropout.hpp>
#include <dlpar/nn/layers/elementwise.hpp>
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
#include <dlpar/nn/losses/element_losses.hpp>
#include <dlpar/nn/losses/independent_logistic.hpp>
#include <dlpar/nn/losses/losses.hpp>
#include <dlpar/optim/with_average.hpp>

#include <dlpar/nn/losses/softmax_cross_entropy.hpp>
#include <dlpar/nn/models/classics.hpp>
#include <dlpar/nn/models/convnext.hpp>
#include <dlpar/nn/models/inception.hpp>
#include <dlpar/nn/models/mobilenet.hpp>
#include <dlpar/nn/models/resnet.hpp>
#include <dlpar/optim/adamw.hpp>
#include <dlpar/optim/krizhevsky_sgd.hpp>
#include <dlpar/optim/lars.hpp>
#include <dlpar/optim/offloaded.hpp>
#include <dlpar/optim/scaling.hpp>
#include <dlpar/optim/schedules.hpp>
#include <dlpar/optim/sgd.hpp>
#include <dlpar/serve/model.hpp>
#include <dlpar/tensor/eigen.hpp>
#include <dlpar/tensor/tensor.hpp>
#include <dlpar/train/callbacks/early_stopping.hpp>
#include <dlpar/train/callbacks/progress_bar.hpp>
#include <dlpar/train/checks/gradient_check.hpp>
#include <dlpar/train/trainer.hpp>
// IWYU pragma: end_exports

#ifdef DLPAR_COMPILED
#include <dlpar/compiled/instances.hpp>
#endif
