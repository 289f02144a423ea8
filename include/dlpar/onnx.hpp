// Exports networks for other runtimes. Link dlpar::onnx, which adds protozero to dlpar::io.
#pragma once

// IWYU pragma: begin_exports
#include <dlpar/io/onnx/onnx.hpp>
// IWYU pragma: end_exports
