#include <dlpar/io/onnx/onnx_impl.hpp>
