// The snippets of docs/gpu.md.

#include <iostream>

#include <dlpar/cuda.hpp>
#include <dlpar/dlpar.hpp>

using namespace dlpar;

template <Backend B>
struct Clamp {
  Values<B> x;
  DLPAR_HOST_DEVICE void operator()(Index i) const { x[i] = x[i] > 1 ? 1 : x[i]; }
};

namespace {

void train(Group& world) {
  constexpr auto net = models::lenet();
  const ArrayDataset data{Tensor<float>::uniform({64, 1, 28, 28}, Random(1)), Tensor<Index>({64})};
  auto trainer = make_trainer<Hybrid<Ring>, Cuda<float>>(
      world, net, SoftmaxCrossEntropy{}, Sgd{.lr = 0.05}, {.backend = {.tf32 = true}});
  trainer.fit(data, {.epochs = 20});
  if (trainer.evaluate(data).accuracy() < 1) throw Error("the network has not learnt");
}

void primitives(Group& world) {
  Cuda<float> gpu({}, world.local_rank());
  const DeviceTensor<float> a(gpu, Tensor<float>({2, 2}, {1, 2, 3, 4}));
  const DeviceTensor<float> product = gemm(a, a);
  gpu.for_each(product.size(), Clamp<Cuda<float>>{product.span()});
  world.use(gpu.stream());
  Ring::all_reduce(world, product);
  const Tensor<float> result = product.to_host();
  if (result(1, 1) != static_cast<float>(world.size())) throw Error("the sum is wrong");
}

}  // namespace

int main() try {
  launch({.workers = 2}, [](Group& world) {
    train(world);
    primitives(world);
  });
  std::cout << "every snippet ran\n";
} catch (const Error& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
