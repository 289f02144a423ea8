// Learns one column of a CSV file from the others. The program of docs/tutorial.md.
//
//   regression houses.csv price

#include <cmath>
#include <iostream>
#include <string>

#include <dlpar/dlpar.hpp>
#include <dlpar/io.hpp>

using namespace dlpar;

namespace {

void learn(const std::string& path, const std::string& column) {
  const auto table = io::read_csv_regression(path, {.targets = {column}});
  const auto data = split(table, 0.2);

  // clang-format off
  const auto net = Sequential{Input{table.input_shape()},
      BatchNorm{}, Linear{64}, ReLU{}, Linear{64}, ReLU{}, Linear{1}};
  // clang-format on

  launch({.workers = 2}, [&](Group& world) {
    auto trainer =
        make_trainer<DataParallel<>, Cpu<float>>(world, net, MeanSquaredError{}, AdamW{.lr = 0.01});
    const FitOptions options{.epochs = 50,
                             .batch = 64,
                             .schedule = CosineDecay{},
                             .checkpoints = io::checkpoints(trainer, "run.safetensors")};
    trainer.fit(data.train, options, ProgressBar{});
    const double error = std::sqrt(trainer.evaluate(data.validation).loss());
    if (world.rank() == 0) std::cout << "validation error: " << error << '\n';
    io::save_weights(trainer, "model.safetensors");
  });

  const auto model = io::load_model<Cpu<float>>(net, "model.safetensors");
  const Tensor<float> answers = model.predict(table);
  std::cout << "the first row's " << column << ": " << answers(0, 0) << '\n';
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw Error("usage: regression TABLE.csv COLUMN");
  learn(argv[1], argv[2]);
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
