// cuBLAS's products, by their column-major definition.

#include <cublas_v2.h>

#include <algorithm>
#include <numeric>
#include <vector>

#include "machine.hpp"
#include "numbers.hpp"

using namespace stand_in;

// NOLINTBEGIN(readability-identifier-naming)

struct cublasContext {
  int device = current_device();
  cudaStream_t stream = nullptr;
  cublasMath_t math = CUBLAS_DEFAULT_MATH;
  bool has_workspace = false;
};

namespace {

struct Matrix {
  Numbers numbers;
  long rows;  ///< As the product sees it.
  long columns;
  long leading;
  long long stride;
  bool transposed;

  long at(long batch, long row, long column) const {
    return batch * stride + (transposed ? column + row * leading : row + column * leading);
  }
  bool fits(cudaStream_t stream, long batches) const {
    require_memory(stream, numbers.data,
                   (at(batches - 1, rows - 1, columns - 1) + 1) * numbers.bytes);
    return leading >= (transposed ? columns : rows);
  }
  /// Row after row, or else column after column.
  std::vector<double> lines(long batch, bool by_rows) const {
    std::vector<double> all(rows * columns);
    for (long row = 0; row < rows; ++row) {
      for (long column = 0; column < columns; ++column)
        all[by_rows ? row * columns + column : column * rows + row] =
            numbers[at(batch, row, column)];
    }
    return all;
  }
};

int bytes_of(cudaDataType type) { return type == CUDA_R_64F ? 8 : type == CUDA_R_32F ? 4 : 2; }

/// The rows of cuBLAS's table of types that have any of ours.
bool is_supported(cudaDataType a, cudaDataType b, cudaDataType c, cublasComputeType_t arithmetic) {
  if (a != b) return false;
  if (a == CUDA_R_16BF) return arithmetic == CUBLAS_COMPUTE_32F && (c == a || c == CUDA_R_32F);
  if (a == CUDA_R_64F) return arithmetic == CUBLAS_COMPUTE_64F && c == a;
  return a == CUDA_R_32F && c == a &&
         (arithmetic == CUBLAS_COMPUTE_32F || arithmetic == CUBLAS_COMPUTE_32F_FAST_TF32);
}

}  // namespace

const char* cublasGetStatusString(cublasStatus_t /*status*/) { return "an invalid value"; }

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  require_no_half_launched();
  *handle = new cublasContext;
  count(&Counts::allocations);
  count(&Counts::alive);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  require_no_half_launched();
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

cublasStatus_t cublasGemmStridedBatchedEx(
    cublasHandle_t handle, cublasOperation_t how_a, cublasOperation_t how_b, int m, int n, int k,
    const void* alpha, const void* a_data, cudaDataType a_type, int lda, long long stride_a,
    const void* b_data, cudaDataType b_type, int ldb, long long stride_b, const void* beta,
    void* c_data, cudaDataType c_type, int ldc, long long stride_c, int batches,
    cublasComputeType_t arithmetic, cublasGemmAlgo_t /*algorithm*/) {
  require(handle->device == current_device() && handle->has_workspace,
          "cuBLAS on another device, or with a workspace of its own");
  require(std::min({m, n, k, batches}) > 0, "an empty product");
  require(c_type != CUDA_R_16BF ||
              (handle->math & CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION) != 0,
          "parts of a sum that may be rounded to bfloat16");
  if (!is_supported(a_type, b_type, c_type, arithmetic)) return CUBLAS_STATUS_NOT_SUPPORTED;
  const bool is_tf32 = arithmetic == CUBLAS_COMPUTE_32F_FAST_TF32;
  Matrix a{{a_data, bytes_of(a_type), is_tf32}, m, k, lda, stride_a, how_a != CUBLAS_OP_N};
  const Matrix b{{b_data, bytes_of(b_type), is_tf32}, k, n, ldb, stride_b, how_b != CUBLAS_OP_N};
  const Matrix c{{c_data, bytes_of(c_type)}, m, n, ldc, stride_c, false};
  const cudaStream_t stream = handle->stream;
  if (!a.fits(stream, batches) || !b.fits(stream, batches) || !c.fits(stream, batches))
    return CUBLAS_STATUS_INVALID_VALUE;
  if (settings().fault == Fault::ignores_transposes && m == k) a.transposed = false;
  count(&Counts::tf32_products, is_tf32 ? 1 : 0);
  count(&Counts::bfloat16_products, a_type == CUDA_R_16BF ? 1 : 0);

  const int factor_bytes = arithmetic == CUBLAS_COMPUTE_64F ? 8 : 4;
  const double of_product = Numbers{alpha, factor_bytes}[0];
  const double of_result = Numbers{beta, factor_bytes}[0];
  const auto product = [=] {
    for (long batch = 0; batch < batches; ++batch) {
      const std::vector<double> left = a.lines(batch, true);
      const std::vector<double> right = b.lines(batch, false);
      for (long i = 0; i < long{m} * n; ++i) {
        const auto row = left.begin() + i % m * k;
        const double sum = std::inner_product(row, row + k, right.begin() + i / m * k, 0.0);
        const long at = c.at(batch, i % m, i / m);
        c.numbers.set(at, of_product * sum + (of_result == 0 ? 0 : of_result * c.numbers[at]));
      }
    }
  };
  launch(stream, product, Work::product);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t how_a, cublasOperation_t how_b,
                            int m, int n, int k, const void* alpha, const void* a,
                            cudaDataType a_type, int lda, const void* b, cudaDataType b_type,
                            int ldb, const void* beta, void* c, cudaDataType c_type, int ldc,
                            cublasComputeType_t arithmetic, cublasGemmAlgo_t algorithm) {
  return cublasGemmStridedBatchedEx(handle, how_a, how_b, m, n, k, alpha, a, a_type, lda, 0, b,
                                    b_type, ldb, 0, beta, c, c_type, ldc, 0, 1, arithmetic,
                                    algorithm);
}

// NOLINTEND(readability-identifier-naming)
