// Prints an answer for each row of a CSV file, from the model that `regression` has saved. The
// columns may be in any order, and others may stand among them.
//
//   predict_rows model.safetensors new_houses.csv

#include <iomanip>
#include <iostream>
#include <string>

#include <dlpar/dlpar.hpp>
#include <dlpar/io.hpp>

using namespace dlpar;

namespace {

void predict(const std::string& model_path, const std::string& rows_path) {
  const ModelInfo info = io::read_model_info(model_path);
  if (!info.table_transform) throw Error(model_path + " was not trained on a table");
  // clang-format off
  const auto net = Sequential{Input{info.table_transform->input_shape()},
      Linear{64}, ReLU{}, Linear{64}, ReLU{}, Linear{1}};
  // clang-format on

  const auto model = io::load_model<Cpu<float>>(net, model_path);
  const Tensor<float> answers = model.predict(io::read_table(rows_path));
  for (const float answer : answers) std::cout << std::setprecision(8) << answer << '\n';
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw Error("usage: predict_rows MODEL.safetensors ROWS.csv");
  predict(argv[1], argv[2]);
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
