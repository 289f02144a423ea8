// Tensors as Eigen matrices and back, without copying.
#pragma once

#include <Eigen/Core>
#include <type_traits>

#include <dlpar/tensor/view.hpp>

namespace dlpar {

/// Maps a tensor or view with two dimensions, or with one as a column. The map borrows.
template <Borrowable X>
auto as_eigen(X&& tensor) {
  const auto view = tensor.view();
  const int rank = view.shape().rank();
  if (rank != 1 && rank != 2) {
    throw ShapeError(detail::text("as_eigen: ", view.shape(), " is no vector or matrix"));
  }
  using Matrix = Eigen::Matrix<ElementOf<X>, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  using Mapped = std::conditional_t<std::is_const_v<std::remove_pointer_t<decltype(view.data())>>,
                                    const Matrix, Matrix>;
  using Stride = Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>;
  return Eigen::Map<Mapped, Eigen::Unaligned, Stride>(
      view.data(), view.shape()[0], rank == 2 ? view.shape()[1] : 1,
      Stride(view.stride(0), rank == 2 ? view.stride(1) : 1));
}

/// Views an Eigen matrix, array, map or block of either storage order.
template <class Dense>
  requires requires(Dense& dense) { dense.data() + dense.rowStride() + dense.colStride(); }
auto as_view(Dense&& dense) {
  return TensorView(dense.data(), Shape{dense.rows(), dense.cols()},
                    Strides{dense.rowStride(), dense.colStride()});
}

}  // namespace dlpar
