// The bias and ReLU after a product, in place.
#pragma once

#include <dlpar/backend/cuda/device_span.hpp>

namespace dlpar::detail::gpu {

template <class T>
struct Activation {
  DeviceSpan<const T> bias;  ///< It may be empty.
  bool relu = false;

  bool does_anything() const { return relu || !bias.empty(); }

  DLPAR_HOST_DEVICE T operator()(T value, Index channel) const {
    if (!bias.empty()) value += bias[channel];
    return relu && value < 0 ? T{} : value;
  }
};

template <class T>
struct Activate {
  DeviceSpan<T> y;
  Index channels;
  Activation<T> activation;

  DLPAR_HOST_DEVICE void operator()(Index i) const { y[i] = activation(y[i], i % channels); }
};

template <class T>
struct UndoRelu {
  DeviceSpan<const T> y;
  DeviceSpan<T> dy;

  DLPAR_HOST_DEVICE void operator()(Index i) const {
    if (y[i] <= 0) dy[i] = 0;
  }
};

}  // namespace dlpar::detail::gpu
