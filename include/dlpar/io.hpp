// Datasets, weights, models, checkpoints and logs. Link dlpar::io, which adds zlib, libzip and
// nlohmann/json.
#pragma once

// IWYU pragma: begin_exports
#include <dlpar/io/atomic_file.hpp>
#include <dlpar/io/checkpoint/checkpoint.hpp>
#include <dlpar/io/checkpoint/model.hpp>
#include <dlpar/io/checkpoint/weights.hpp>
#include <dlpar/io/datasets/cifar.hpp>
#include <dlpar/io/datasets/csv.hpp>
#include <dlpar/io/datasets/mnist.hpp>
#include <dlpar/io/datasets/npy_dataset.hpp>
#include <dlpar/io/formats/npy.hpp>
#include <dlpar/io/formats/safetensors.hpp>
#include <dlpar/io/logs/csv_log.hpp>
#include <dlpar/io/logs/tensorboard.hpp>
#include <dlpar/io/logs/trace.hpp>
// IWYU pragma: end_exports
