#include <iostream>

#include <dlpar/cuda.hpp>

int main() try {
  dlpar::Cuda<float> gpu;
  const dlpar::DeviceTensor<float> two(gpu, dlpar::Tensor<float>({1, 1}, {2}));
  return gemm(two, two).to_host()(0, 0) == 4 ? 0 : 1;
} catch (const dlpar::DeviceError& error) {
  std::cout << error.what() << '\n';
}
