#pragma once

#include <algorithm>

#include <dlpar/backend/cuda/cuda.hpp>
#include <dlpar/tensor/tensor.hpp>

namespace dlpar {

/// A dense tensor in a device's memory, for `for_each`, `gemm` and collectives without a trainer.
/// It borrows its back end.
template <class T>
class DeviceTensor {
 public:
  using value_type = T;
  static constexpr bool on_device = true;

  /// Zeros.
  DeviceTensor(Cuda<T>& backend, const Shape& shape)
      : backend_(&backend),
        shape_(shape),
        values_(backend.template allocate<T>(shape.elements())) {}

  template <TensorOf<T> X>
  DeviceTensor(Cuda<T>& backend, const X& host) : DeviceTensor(backend, host.shape()) {
    backend.write(span(), [&](std::span<T> all) {
      host.view().for_each([next = all.data()](T value) mutable { *next++ = value; });
    });
  }

  /// Waits for the device.
  Tensor<T> to_host() const {
    Tensor<T> host(shape_);
    backend_->read(span(),
                   [&](std::span<const T> all) { std::copy(all.begin(), all.end(), host.data()); });
    return host;
  }

  Cuda<T>& backend() const { return *backend_; }
  const Shape& shape() const { return shape_; }
  Index size() const { return values_.size(); }
  T* data() const { return span().data(); }
  DeviceSpan<T> span() const { return values_.span(); }

 private:
  Cuda<T>* backend_;
  Shape shape_;
  DeviceArray<T> values_;
};

/// The product of two matrices of one back end.
template <class T>
DeviceTensor<T> gemm(const DeviceTensor<T>& a, const DeviceTensor<T>& b) {
  if (a.shape().rank() != 2 || b.shape().rank() != 2 || a.shape()[1] != b.shape()[0]) {
    throw ShapeError(detail::text("gemm: cannot multiply ", a.shape(), " by ", b.shape()));
  }
  if (&a.backend() != &b.backend()) throw Error("gemm: the matrices belong to different back ends");
  const Index depth = a.shape()[1];
  const Index columns = b.shape()[1];
  DeviceTensor<T> c(a.backend(), Shape{a.shape()[0], columns});
  if (c.size() == 0 || depth == 0) return c;
  a.backend().context().blas().template multiply<T>(
      {a.shape()[0], columns, depth, {a.data(), depth}, {b.data(), columns}, {c.data(), columns}});
  return c;
}

}  // namespace dlpar
