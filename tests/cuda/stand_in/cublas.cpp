// cuBLAS's products, by their column-major definition.

#include <cublas_v2.h>

#include <algorithm>
#include <type_traits>

#include "machine.hpp"

using namespace stand_in;

// NOLINTBEGIN(readability-identifier-naming)

struct cublasContext {
  int device = current_device();
  cudaStream_t stream = nullptr;
  cublasMath_t math = CUBLAS_DEFAULT_MATH;
  bool has_workspace = false;
};

namespace {

template <class T>
struct Matrix {
  T* data;
  long rows;  ///< As the product sees it.
  long columns;
  long leading;
  long long stride;
  bool transposed;

  T& operator()(long batch, long row, long column) const {
    return data[batch * stride + (transposed ? column + row * leading : row + column * leading)];
  }

  bool fits(cudaStream_t stream, long batches) const {
    require_memory(stream, data,
                   (&(*this)(batches - 1, rows - 1, columns - 1) + 1 - data) * sizeof(T));
    return leading >= (transposed ? columns : rows);
  }
};

template <class T>
cublasStatus_t gemm(cublasHandle_t handle, cublasOperation_t how_a, cublasOperation_t how_b, int m,
                    int n, int k, T alpha, const T* a_data, int lda, long long stride_a,
                    const T* b_data, int ldb, long long stride_b, T beta, T* c_data, int ldc,
                    long long stride_c, int batches) {
  require(handle->device == current_device() && handle->has_workspace,
          "cuBLAS on another device, or with a workspace of its own");
  require(std::min({m, n, k, batches}) > 0, "an empty product");
  Matrix<const T> a{a_data, m, k, lda, stride_a, how_a != CUBLAS_OP_N};
  const Matrix<const T> b{b_data, k, n, ldb, stride_b, how_b != CUBLAS_OP_N};
  const Matrix<T> c{c_data, m, n, ldc, stride_c, false};
  const cudaStream_t stream = handle->stream;
  if (!a.fits(stream, batches) || !b.fits(stream, batches) || !c.fits(stream, batches))
    return CUBLAS_STATUS_INVALID_VALUE;
  if (settings().fault == Fault::ignores_transposes && m == k) a.transposed = false;
  if (std::is_same_v<T, float> && handle->math == CUBLAS_TF32_TENSOR_OP_MATH)
    count(&Counts::tf32_products);

  launch(stream, [=] {
    for (long batch = 0; batch < batches; ++batch) {
      for (long i = 0; i < long{m} * n; ++i) {
        T sum = 0;
        for (long j = 0; j < k; ++j) sum += a(batch, i % m, j) * b(batch, j, i / m);
        T& result = c(batch, i % m, i / m);
        result = alpha * sum + (beta == 0 ? 0 : beta * result);
      }
    }
  });
  return CUBLAS_STATUS_SUCCESS;
}

}  // namespace

const char* cublasGetStatusString(cublasStatus_t /*status*/) { return "an invalid value"; }

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  *handle = new cublasContext;
  count(&Counts::allocations);
  count(&Counts::alive);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  delete handle;
  count(&Counts::alive, -1);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  handle->has_workspace = false;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* workspace, size_t bytes) {
  require_memory(handle->stream, workspace, bytes);
  handle->has_workspace = true;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  handle->math = mode;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSgemm(cublasHandle_t handle, cublasOperation_t how_a, cublasOperation_t how_b,
                           int m, int n, int k, const float* alpha, const float* a, int lda,
                           const float* b, int ldb, const float* beta, float* c, int ldc) {
  return gemm(handle, how_a, how_b, m, n, k, *alpha, a, lda, 0, b, ldb, 0, *beta, c, ldc, 0, 1);
}

cublasStatus_t cublasDgemm(cublasHandle_t handle, cublasOperation_t how_a, cublasOperation_t how_b,
                           int m, int n, int k, const double* alpha, const double* a, int lda,
                           const double* b, int ldb, const double* beta, double* c, int ldc) {
  return gemm(handle, how_a, how_b, m, n, k, *alpha, a, lda, 0, b, ldb, 0, *beta, c, ldc, 0, 1);
}

cublasStatus_t cublasSgemmStridedBatched(cublasHandle_t handle, cublasOperation_t how_a,
                                         cublasOperation_t how_b, int m, int n, int k,
                                         const float* alpha, const float* a, int lda,
                                         long long stride_a, const float* b, int ldb,
                                         long long stride_b, const float* beta, float* c, int ldc,
                                         long long stride_c, int batches) {
  return gemm(handle, how_a, how_b, m, n, k, *alpha, a, lda, stride_a, b, ldb, stride_b, *beta, c,
              ldc, stride_c, batches);
}

cublasStatus_t cublasDgemmStridedBatched(cublasHandle_t handle, cublasOperation_t how_a,
                                         cublasOperation_t how_b, int m, int n, int k,
                                         const double* alpha, const double* a, int lda,
                                         long long stride_a, const double* b, int ldb,
                                         long long stride_b, const double* beta, double* c, int ldc,
                                         long long stride_c, int batches) {
  return gemm(handle, how_a, how_b, m, n, k, *alpha, a, lda, stride_a, b, ldb, stride_b, *beta, c,
              ldc, stride_c, batches);
}

// NOLINTEND(readability-identifier-naming)
