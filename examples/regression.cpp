// Learns one column of a CSV file from the others. The program of docs/tutorial.md.
//
//   regression houses.csv price
//   regression houses.csv price --ignore address --categories postcode

#include <cmath>
#include <iostream>
#include <string>

#include <dlpar/dlpar.hpp>
#include <dlpar/io.hpp>

using namespace dlpar;

namespace {

constexpr const char* usage =
    "usage: regression TABLE.csv COLUMN [--ignore COLUMN]... [--categories COLUMN]...";

void learn(const std::string& path, const io::CsvOptions& columns) {
  const Table table = io::read_table(path, columns);
  const TableSplit rows = split(table, 0.2);
  const auto transform = TableTransform::for_regression(rows.train);
  const auto train = transform.regression(rows.train);
  const auto validation = transform.regression(rows.validation);

  // clang-format off
  const auto net = Sequential{Input{transform.input_shape()},
      Linear{64}, ReLU{}, Linear{64}, ReLU{}, Linear{1}};
  // clang-format on

  const AdamW adam{.lr = 0.01, .weight_decay = 0.5};
  launch({.workers = 2}, [&](Group& world) {
    auto trainer = make_trainer<DataParallel<>, Cpu<float>>(world, net, MeanSquaredError{}, adam);
    const FitOptions options{.epochs = 50,
                             .batch = 64,
                             .schedule = CosineDecay{},
                             .checkpoints = io::checkpoints(trainer, "run.safetensors")};
    trainer.fit(train, options, ProgressBar{});
    const double error = transform.target_scale() * std::sqrt(trainer.evaluate(validation).loss());
    if (world.rank() == 0) std::cout << "validation error: " << error << '\n';
    io::save_model(trainer, "model.safetensors");
  });

  const auto model = io::load_model<Cpu<float>>(net, "model.safetensors");
  const Tensor<float> answers = model.predict(table);
  std::cout << "the first row's " << printable(transform.target_names()[0]) << ": " << answers(0, 0)
            << '\n';
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 3 || argc % 2 == 0) throw Error(usage);
  io::CsvOptions columns{.targets = {argv[2]}};
  for (int i = 3; i < argc; i += 2) {
    const std::string flag = argv[i];
    if (flag != "--ignore" && flag != "--categories") throw Error(usage);
    (flag == "--ignore" ? columns.ignore : columns.categories).emplace_back(argv[i + 1]);
  }
  learn(argv[1], columns);
} catch (const std::exception& error) {
  const std::string message = error.what();
  std::cerr << "error: " << message << '\n';
  if (message.find("CsvOptions::ignore") != std::string::npos) std::cerr << usage << '\n';
  return 1;
}
