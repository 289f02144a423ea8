// The GPU back end. Compile with nvcc, and link dlpar::cuda.
#pragma once

// IWYU pragma: begin_exports
#include <dlpar/backend/cuda/cuda.hpp>
#include <dlpar/backend/cuda/device_tensor.hpp>
// IWYU pragma: end_exports
