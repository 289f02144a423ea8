#include <dlpar/dlpar.hpp>
#include <dlpar/io.hpp>
using namespace dlpar;

// clang-format off
constexpr auto net = Sequential{Input{1, 28, 28},
    Conv2d{.channels = 32, .kernel = 3, .padding = 1}, ReLU{}, MaxPool2d{.kernel = 2},
    Conv2d{.channels = 64, .kernel = 3, .padding = 1}, ReLU{}, MaxPool2d{.kernel = 2},
    Flatten{}, Linear{512}, ReLU{}, Linear{10}};
static_assert(net.parameter_count() == 1'630'090);

int main(int, char** argv) {
  const auto train = io::read_mnist(argv[1], io::Split::train);
  launch({.workers = 4}, [&](Group& world) {
    auto trainer = make_trainer<Hybrid<Ring>, Cpu<float>>(
        world, net, SoftmaxCrossEntropy{}, Sgd{.lr = 0.05, .momentum = 0.9});
    trainer.fit(train, {.epochs = 3, .batch = 128}, ProgressBar{});
    io::save_weights(trainer, "model.safetensors");
  });
}
