// All of dlpar that needs only Eigen and threads. Files are in <dlpar/io.hpp>.
#pragma once

// IWYU pragma: begin_exports
#include <dlpar/backend/cpu/conv2d.hpp>
#include <dlpar/backend/cpu/cpu.hpp>
#include <dlpar/backend/cpu/gemm.hpp>
#include <dlpar/comm.hpp>
#include <dlpar/core/version.hpp>
#include <dlpar/data/array_dataset.hpp>
#include <dlpar/data/augmented.hpp>
#include <dlpar/data/channels_last.hpp>
#include <dlpar/data/subset.hpp>
#include <dlpar/data/table_transform.hpp>
#include <dlpar/nn/activations.hpp>
#include <dlpar/nn/batch_norm.hpp>
#include <dlpar/nn/branches.hpp>
#include <dlpar/nn/conv2d.hpp>
#include <dlpar/nn/dropout.hpp>
#include <dlpar/nn/flatten.hpp>
#include <dlpar/nn/global_avg_pool.hpp>
#include <dlpar/nn/inception.hpp>
#include <dlpar/nn/independent_logistic.hpp>
#include <dlpar/nn/layer_norm.hpp>
#include <dlpar/nn/linear.hpp>
#include <dlpar/nn/local_response_norm.hpp>
#include <dlpar/nn/mean_squared_error.hpp>
#include <dlpar/nn/models.hpp>
#include <dlpar/nn/pooling.hpp>
#include <dlpar/nn/relu.hpp>
#include <dlpar/nn/resnet.hpp>
#include <dlpar/nn/sequential.hpp>
#include <dlpar/nn/softmax_cross_entropy.hpp>
#include <dlpar/optim/adamw.hpp>
#include <dlpar/optim/krizhevsky_sgd.hpp>
#include <dlpar/optim/lars.hpp>
#include <dlpar/optim/scaling.hpp>
#include <dlpar/optim/schedules.hpp>
#include <dlpar/optim/sgd.hpp>
#include <dlpar/tensor/eigen.hpp>
#include <dlpar/tensor/tensor.hpp>
#include <dlpar/train/early_stopping.hpp>
#include <dlpar/train/gradient_check.hpp>
#include <dlpar/train/model.hpp>
#include <dlpar/train/progress_bar.hpp>
#include <dlpar/train/trainer.hpp>
// IWYU pragma: end_exports
