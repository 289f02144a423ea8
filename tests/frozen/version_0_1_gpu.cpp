// Written against dlpar 0.1. Never change it.

#include <dlpar/cuda.hpp>
#include <dlpar/dlpar.hpp>
#include <dlpar/nccl.hpp>

using namespace dlpar;

static_assert(Backend<Cuda<float>> && Backend<Cuda<double>> && Plan<Hybrid<Nccl>>);

struct Halve {
  DeviceSpan<float> x;
  DLPAR_HOST_DEVICE void operator()(Index i) const { x[i] /= 2; }
};

Tensor<float> sum_of_half_squares(Group& world, const Tensor<float>& matrix) {
  Cuda<float> gpu(CudaOptions{.device = 0, .tf32 = true, .convolution = CudaConvolution::im2col},
                  world.local_rank());
  const DeviceTensor<float> a(gpu, matrix);
  const DeviceTensor<float> square = gemm(a, a);
  gpu.for_each(square.size(), Halve{square.span()});
  world.use(gpu.stream());
  Nccl::all_reduce(world, square);
  world.use(nullptr);
  return square.to_host();
}
