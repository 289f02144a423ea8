// Describes a model from its file alone, and exports it: serve MODEL [ONNX_FILE]

#include <iostream>

#include <dlpar/onnx.hpp>
#include <dlpar/serving.hpp>

using namespace dlpar;

int main(int argc, char** argv) try {
  if (argc != 2 && argc != 3) throw Error("usage: serve MODEL [ONNX_FILE]");
  const auto model = io::load_model<Cpu<float>>(argv[1]);
  const Tensor<float> outputs = model.predict(Tensor<float>(model.input_shape().batched(1)));
  for (const Field& input : model.inputs())
    std::cout << "takes " << printable(input.name) << input.shape << '\n';
  for (const Field& output : model.outputs())
    std::cout << "gives " << printable(output.name) << output.shape << '\n';
  std::cout << "for zeros, its first output is " << *outputs.begin() << '\n';
  if (argc == 3) io::save_onnx(model, argv[2]);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
