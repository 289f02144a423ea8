// Datasets, weights, models, checkpoints and logs. Link dlpar::io, which adds zlib and
// nlohmann/json.
#pragma once

// IWYU pragma: begin_exports
#include <dlpar/io/checkpoint.hpp>
#include <dlpar/io/cifar.hpp>
#include <dlpar/io/csv.hpp>
#include <dlpar/io/csv_log.hpp>
#include <dlpar/io/mnist.hpp>
#include <dlpar/io/model.hpp>
#include <dlpar/io/npy.hpp>
#include <dlpar/io/npy_dataset.hpp>
#include <dlpar/io/tensorboard.hpp>
#include <dlpar/io/trace.hpp>
#include <dlpar/io/weights.hpp>
// IWYU pragma: end_exports
