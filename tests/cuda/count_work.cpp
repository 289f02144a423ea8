// Counts what a training step at batch 128 launches and moves on the stand-in, without its
// products. ResNet-50 takes 15 GB and some minutes. Usage: count_work cnn|resnet18|resnet50 [bf16]
#include <iostream>
#include <string>

#include <dlpar/cuda.hpp>
#include <dlpar/dlpar.hpp>

#include "cuda/stand_in/machine.hpp"
#include "cuda/stand_in/traffic.hpp"

using namespace dlpar;

namespace {

constexpr auto cnn = Sequential{
    Input{1, 28, 28}, Conv2d{32, 3, 1, 1}, ReLU{},      MaxPool2d{2}, Conv2d{64, 3, 1, 1}, ReLU{},
    MaxPool2d{2},     Flatten{},           Linear{512}, ReLU{},       Linear{10}};

template <class Network>
void count_step(Group& world, const Network& network, bool bfloat16) {
  auto trainer = make_trainer<DataParallel<>, Cuda<float>>(world, network, SoftmaxCrossEntropy{},
                                                           Sgd{.momentum = 0.9},
                                                           {.backend = {.bfloat16 = bfloat16}});
  const ArrayDataset data{Tensor<std::uint8_t>(network.input_shape().batched(128)),
                          Tensor<Index>({128}), 255};
  stand_in::settings() = {.skips_kernels = true};
  trainer.step(data);  // It allocates.
  stand_in::settings() = {.skips_products = true, .around_kernel = stand_in::meter_kernel};
  const stand_in::Counts before = stand_in::counts();
  trainer.step(data);
  cudaDeviceSynchronize();
  const stand_in::Counts after = stand_in::counts();
  const auto bytes =
      static_cast<double>(stand_in::metered_bytes() + after.copied_bytes - before.copied_bytes);
  std::cout << after.kernels - before.kernels << " kernels, " << after.products - before.products
            << " products, " << bytes / 1e9 << " GB outside products, "
            << static_cast<double>(trainer.memory_bytes()) / 1e9 << " GB of memory\n";
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string net = argc > 1 ? argv[1] : "";
  const bool bfloat16 = argc == 3 && std::string(argv[2]) == "bf16";
  launch({.workers = 1}, [&](Group& world) {
    if (argc == (bfloat16 ? 3 : 2)) {
      if (net == "cnn") return count_step(world, cnn, bfloat16);
      if (net == "resnet18") return count_step(world, models::resnet18(), bfloat16);
      if (net == "resnet50") return count_step(world, models::resnet50(), bfloat16);
    }
    throw Error("usage: count_work cnn|resnet18|resnet50 [bf16]");
  });
} catch (const Error& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
