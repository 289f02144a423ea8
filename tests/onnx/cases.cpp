// Writes networks as ONNX files into a folder, each with inputs and dlpar's outputs for check.py.

#include <doctest/doctest.h>

#include <cstdlib>

#include <dlpar/io.hpp>
#include <dlpar/io/formats/json.hpp>
#include <dlpar/onnx.hpp>
#include <dlpar/serving.hpp>

#include "../../examples/unet.hpp"
#include "support/library_networks.hpp"
#include "support/temporary_folder.hpp"

namespace test_of_onnx_cases {

using namespace dlpar;
using namespace dlpar::test;

std::filesystem::path path_of(const std::string& name) {
  const char* const folder = std::getenv("DLPAR_ONNX_CASES");  // NOLINT(concurrency-mt-unsafe)
  REQUIRE(folder != nullptr);
  return std::filesystem::path(folder) / name;
}

void write_values(const std::string& name, const Tensor<double>& inputs,
                  const Tensor<double>& outputs) {
  const auto list = [](const Tensor<double>& values) {
    return std::vector(values.begin(), values.end());
  };
  const nlohmann::json values{
      {"samples", inputs.shape()[0]}, {"inputs", list(inputs)}, {"outputs", list(outputs)}};
  io::save_text(path_of(name + ".json"), values.dump());
}

/// From the trainer, or from a model, whose norms are folded.
void write_case(const std::string& name, const Layers& layers, bool as_model, int workers = 1) {
  launch({.workers = workers}, [&](Group& world) {
    auto trainer = stirred_trainer(world, layers);
    const Tensor<double> inputs = random_inputs(layers, 3);
    const Tensor<double> outputs = trainer.predict(inputs);
    if (world.rank() == 0) write_values(name, inputs, outputs);
    if (!as_model) return io::save_onnx(trainer, path_of(name + ".onnx"));
    io::save_model(trainer, path_of("model"));
    io::save_onnx(io::load_model<Cpu<double>>(path_of("model")), path_of(name + ".onnx"));
  });
}

TEST_CASE("drawn networks") {
  for (Index seed = 0; seed < 150; ++seed)
    write_case("drawn " + std::to_string(seed), draw_library_network(seed), seed % 2 == 0);
}

TEST_CASE("a CNN, a ResNet, a U-Net and a GPT") {
  write_case("cnn", Layers(cnn), false, 2);
  write_case("unet", Layers(Sequential{Input{1, 16, 12}, UNet{8, 3}, Conv2d{5, 1}}), false);
  write_case("resnet", Layers(models::resnet18(10, 32)), true);
  write_case(
      "gpt",
      Layers(Sequential{
          Input{12},
          models::Gpt2{.vocabulary = 50, .positions = 16, .width = 32, .layers = 2, .heads = 4}}),
      false);
}

TEST_CASE("a table's regression answers in its own units") {
  const TemporaryFolder folder;
  const Table table = io::read_table(
      folder.write("t.csv", "size,town,price\n10,a,300\n25,b,520\n14,a,410\n31,c,790\n"),
      {.targets = {"price"}});
  const auto data = TableTransform::for_regression(table).regression(table);
  on_one_worker([&](Group& world) {
    const Sequential net{Input(data.input_shape()), Linear{8}, ReLU{}, Linear{1}};
    auto trainer =
        make_trainer<DataParallel<>, Cpu<double>>(world, net, MeanSquaredError{}, Sgd{0.1});
    trainer.fit(data, {.epochs = 5});
    Tensor<double> inputs(data.input_shape().batched(data.size()));
    const Index width = data.input_shape().elements();
    for (Index i = 0; i < data.size(); ++i)
      data.read_input(i, std::span(inputs).subspan(i * width, width));
    write_values("table", inputs, trainer.predict(data));
    io::save_onnx(trainer, path_of("table.onnx"));
  });
}

TEST_CASE("a layer of a user's is refused on every worker, and no file is written") {
  launch({.workers = 2}, [&](Group& world) {
    const auto trainer = stirred_trainer(world, Layers(Sequential{Input{2}, Scale{}}));
    check_throws<FileError>([&] { io::save_onnx(trainer, path_of("own.onnx")); },
                            {"own.onnx", "layer 0 (Scale)"});
  });
  CHECK(!std::filesystem::exists(path_of("own.onnx")));
}

}  // namespace test_of_onnx_cases
