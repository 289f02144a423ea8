#include <algorithm>
#include <array>

#include "cudnn_descriptor.hpp"
#include "numbers.hpp"

namespace stand_in {
namespace {

using Name = cudnnBackendAttributeName_t;
using Sizes = std::vector<std::int64_t>;

struct Names {
  Name x, w, y, window, alpha, beta;
};

Names names_of(cudnnBackendDescriptorType_t kind) {
  if (kind == CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
    return {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA};
  if (kind == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR)
    return {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA};
  return {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA};
}

struct Tensor {
  Tensor(cudaStream_t stream, const Descriptor& tensor, const Descriptor& addresses,
         bool on_tensor_cores)
      : sizes(tensor.all<std::int64_t>(CUDNN_ATTR_TENSOR_DIMENSIONS)),
        strides(tensor.all<std::int64_t>(CUDNN_ATTR_TENSOR_STRIDES)) {
    const auto type = tensor.one<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE);
    const Sizes ids = addresses.all<std::int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
    const auto id =
        std::find(ids.begin(), ids.end(), tensor.one<std::int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID));
    require(type != CUDNN_DATA_HALF, "half precision");
    numbers = {addresses.all<void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS).at(id - ids.begin()),
               type == CUDNN_DATA_DOUBLE  ? 8
               : type == CUDNN_DATA_FLOAT ? 4
                                          : 2,
               on_tensor_cores && type == CUDNN_DATA_FLOAT};
    require_memory(stream, numbers.data, size() * numbers.bytes);
    require(reinterpret_cast<std::intptr_t>(numbers.data) %
                    tensor.one<std::int64_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT) ==
                0,
            "an operand that is not aligned");
  }

  long size() const { return sizes[0] * sizes[1] * sizes[2] * sizes[3]; }
  long at(long first, long channel, long y, long x) const {
    return first * strides[0] + channel * strides[1] + y * strides[2] + x * strides[3];
  }

  Sizes sizes;
  Sizes strides;
  Numbers numbers{};
};

struct Convolution {
  /// Calls `visit` with the places in input, filter and output of every multiplication.
  template <class Visit>
  void for_each_product(Visit visit) const {
    const long filters = w.sizes[0], depth = w.sizes[1], height = w.sizes[2], width = w.sizes[3];
    const long in_group = filters / (x.sizes[1] / depth);
    for (long out = 0; out < y.size(); ++out) {
      const long column = out % y.sizes[3], row = out / y.sizes[3] % y.sizes[2];
      const long plane = out / y.sizes[3] / y.sizes[2], channel = plane % filters,
                 image = plane / filters;
      const long output = y.at(image, channel, row, column);
      for (long tap = 0; tap < height * width; ++tap) {
        const long at_y = row * stride[0] - padding[0] + tap / width * dilation[0];
        const long at_x = column * stride[1] - padding[1] + tap % width * dilation[1];
        if (at_y < 0 || at_y >= x.sizes[2] || at_x < 0 || at_x >= x.sizes[3]) continue;
        const long stored = flips ? height * width - 1 - tap : tap;
        const long input = x.at(image, channel / in_group * depth, at_y, at_x);
        const long weight = w.at(channel, 0, stored / width, stored % width);
        for (long i = 0; i < depth; ++i)
          visit(input + i * x.strides[1], weight + i * w.strides[1], output);
      }
    }
  }

  void operator()() const {
    const bool makes_y = kind == CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR;
    const bool makes_x = kind == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR;
    const Tensor& result = makes_y ? y : makes_x ? x : w;
    const auto values_of = [&](const Tensor& tensor) {
      return &tensor == &result ? std::vector<double>(tensor.size())
                                : tensor.numbers.first(tensor.size());
    };
    std::vector<double> xs = values_of(x), ws = values_of(w), ys = values_of(y);
    if (makes_y) {
      for_each_product([&](long in, long weight, long out) { ys[out] += xs[in] * ws[weight]; });
    } else if (makes_x) {
      for_each_product([&](long in, long weight, long out) { xs[in] += ys[out] * ws[weight]; });
    } else {
      for_each_product([&](long in, long weight, long out) { ws[weight] += ys[out] * xs[in]; });
    }
    const std::vector<double>& sums = makes_y ? ys : makes_x ? xs : ws;
    const Numbers stored{result.numbers.data, result.numbers.bytes};
    for (long i = 0; i < result.size(); ++i)
      stored.set(i, alpha * sums[i] + (beta == 0 ? 0 : beta * stored[i]));
  }

  cudnnBackendDescriptorType_t kind;
  Tensor x, w, y;
  Sizes stride, padding, dilation;
  bool flips;
  double alpha, beta;
};

}  // namespace

void convolve(cudaStream_t stream, const Descriptor& operation, const Descriptor& addresses,
              bool on_tensor_cores) {
  const Names names = names_of(operation.kind);
  const Descriptor& window = operation.part(names.window);
  const auto tensor = [&](Name name) {
    return Tensor(stream, operation.part(name), addresses, on_tensor_cores);
  };
  const bool is_double =
      window.one<cudnnDataType_t>(CUDNN_ATTR_CONVOLUTION_COMP_TYPE) == CUDNN_DATA_DOUBLE;
  const auto factor = [&](Name name) {
    return is_double ? operation.one<double>(name) : operation.one<float>(name);
  };
  const bool flips =
      window.one<cudnnConvolutionMode_t>(CUDNN_ATTR_CONVOLUTION_CONV_MODE) == CUDNN_CONVOLUTION;
  const Convolution product{operation.kind,
                            tensor(names.x),
                            tensor(names.w),
                            tensor(names.y),
                            window.all<std::int64_t>(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES),
                            window.all<std::int64_t>(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS),
                            window.all<std::int64_t>(CUDNN_ATTR_CONVOLUTION_DILATIONS),
                            flips != (settings().fault == Fault::flips_filters),
                            factor(names.alpha),
                            factor(names.beta)};
  const Numbers& x = product.x.numbers;
  require(x.bytes == product.w.numbers.bytes && x.bytes == product.y.numbers.bytes &&
              is_double == (x.bytes == 8),
          "mixed types");
  count(&Counts::cudnn_products);
  count(&Counts::tf32_products, x.is_tf32 ? 1 : 0);
  count(&Counts::bfloat16_products, x.bytes == 2 ? 1 : 0);
  launch(stream, product, Work::product);
}

}  // namespace stand_in
