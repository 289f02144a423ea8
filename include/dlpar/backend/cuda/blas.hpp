// Products of row-major matrices through cuBLAS. That is column-major and so sees each matrix
// transposed: C = A B is asked for as Ct = Bt At.
#pragma once

#include <cublas_v2.h>

#include <concepts>
#include <memory>

#include <dlpar/backend/cuda/stream.hpp>

namespace dlpar::detail::gpu {

inline void check(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS)
    throw DeviceError(text("cuBLAS: ", cublasGetStatusString(status)));
}

template <class T>
struct Operand {
  T* data;
  Index row_stride;
  bool transposed = false;
  Index group_stride = 0;  ///< To the same operand of the next product.
};

/// Every size is positive.
template <class T>
struct Product {
  Index rows;
  Index columns;
  Index depth;
  Operand<const T> left;
  Operand<const T> right;
  Operand<T> result;
  bool accumulate = false;
  Index groups = 1;
  bool exact = false;  ///< Never in TF32.
};

class Blas {
 public:
  Blas(Stream& stream, bool tf32)
      : stream_(stream), workspace_(stream.allocate(workspace_bytes)), tf32_(tf32) {
    cublasHandle_t made = nullptr;
    check(cublasCreate(&made));
    handle_.reset(made);
    check(cublasSetStream(made, stream.handle()));
    // After the stream, which resets it.
    check(cublasSetWorkspace(made, workspace_.get(), workspace_bytes));
  }

  template <class T>
  void multiply(const Product<T>& product) {
    if constexpr (std::same_as<T, float>) {
      call(product, &cublasSgemm, &cublasSgemmStridedBatched);
    } else {
      call(product, &cublasDgemm, &cublasDgemmStridedBatched);
    }
  }

 private:
  static constexpr Index workspace_bytes = 32 << 20;  // as NVIDIA recommends for Hopper

  struct Destroy {
    void operator()(cublasHandle_t handle) const { cublasDestroy(handle); }
  };

  template <class T, class Single, class Grouped>
  void call(const Product<T>& p, Single single, Grouped grouped) {
    select(stream_.device());
    if (tf32_)
      check(cublasSetMathMode(handle_.get(),
                              p.exact ? CUBLAS_DEFAULT_MATH : CUBLAS_TF32_TENSOR_OP_MATH));
    const auto how = [](bool transposed) { return transposed ? CUBLAS_OP_T : CUBLAS_OP_N; };
    const T alpha = 1;
    const T beta = p.accumulate ? 1 : 0;
    const int m = narrow(p.columns);
    const int n = narrow(p.rows);
    const int k = narrow(p.depth);
    if (p.groups == 1) {
      return check(single(handle_.get(), how(p.right.transposed), how(p.left.transposed), m, n, k,
                          &alpha, p.right.data, narrow(p.right.row_stride), p.left.data,
                          narrow(p.left.row_stride), &beta, p.result.data,
                          narrow(p.result.row_stride)));
    }
    check(grouped(handle_.get(), how(p.right.transposed), how(p.left.transposed), m, n, k, &alpha,
                  p.right.data, narrow(p.right.row_stride), p.right.group_stride, p.left.data,
                  narrow(p.left.row_stride), p.left.group_stride, &beta, p.result.data,
                  narrow(p.result.row_stride), p.result.group_stride, narrow(p.groups)));
  }

  Stream& stream_;
  std::shared_ptr<std::byte> workspace_;
  std::unique_ptr<cublasContext, Destroy> handle_;
  bool tf32_;
};

}  // namespace dlpar::detail::gpu
