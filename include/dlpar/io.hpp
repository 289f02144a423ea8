// Datasets and weights in files. Link dlpar::io, which adds zlib and nlohmann/json.
#pragma once

// IWYU pragma: begin_exports
#include <dlpar/io/mnist.hpp>
#include <dlpar/io/weights.hpp>
// IWYU pragma: end_exports
