// A model's file holds its network.

#include <doctest/doctest.h>

#include <dlpar/hugging_face.hpp>
#include <dlpar/perf_io.hpp>
#include <dlpar/serving.hpp>

#include "support/library_networks.hpp"
#include "support/temporary_folder.hpp"

namespace test_of_io_network_file {

using namespace dlpar;
using namespace dlpar::test;

TEST_CASE("property: a model loads from its file alone, and the planner reads the same network") {
  const TemporaryFolder folder;
  const auto path = folder.path() / "model.safetensors";
  for (Index seed = 0; seed < affordable(90); ++seed) {
    INFO("seed ", seed);
    const Layers layers = draw_library_network(seed);
    const Tensor<double> inputs = random_inputs(layers, 3);
    on_one_worker([&](Group& world) {
      auto trainer = stirred_trainer(world, layers);
      seed % 2 == 0 ? io::save_model(trainer, path) : io::save_checkpoint(trainer, path);
      const auto model = io::load_model<Cpu<double>>(path);
      CHECK(relative_error(model.predict(inputs), trainer.predict(inputs)) < 1e-12);
      CHECK(detail::words_for(model.inputs()) == detail::words_for(layers.inputs()));
      CHECK(detail::words_for(model.outputs()) == detail::words_for(layers.outputs()));
    });
    const auto text = folder.write("net.json", io::Safetensors(path).metadata().at("dlpar.layers"));
    CHECK(io::read_network(text).network.graph().summary() == layers.summary());
    CHECK(io::read_network(path).network.flops() == layers.flops());
    std::filesystem::remove(path);
  }
}

struct Doubled : Linear {};

TEST_CASE("a file with a layer of a user's, or of version 1, needs its network") {
  const TemporaryFolder folder;
  const auto path = folder.path() / "model.safetensors";
  const Sequential net{Input{2}, Doubled{{3}}};
  on_one_worker([&](Group& world) { io::save_model(stirred_trainer(world, Layers(net)), path); });
  CHECK(io::load_model<Cpu<double>>(net, path).output_shape() == Shape{3});
  for (const std::filesystem::path& file :
       {path, std::filesystem::path(DLPAR_FIXTURES "/model_v1.safetensors")})
    check_throws<FileError>([&] { io::load_model<Cpu<double>>(file); },
                            {"does not hold its network"});
}

TEST_CASE("a network with branches can be written by hand, and its mistakes are named") {
  const TemporaryFolder folder;
  const auto read = [&](const std::string& layers) {
    return io::read_network(
               folder.write(
                   "net.json",
                   R"({"inputs": [{"name": "a", "shape": [4]}, {"name": "b", "shape": [3, 4]}], "layers": [)" +
                       layers + "]}"))
        .network;
  };
  CHECK(read(R"({"type": "Linear", "name": "fc", "features": 4, "from": ["a"]},
                {"type": "Linear", "name": "fc", "features": 4, "shared": true},
                {"type": "Product", "from": ["b", 1]})")
            .parameter_count() == 20);
  const auto refuses = [&](const std::string& layers, std::string_view words) {
    check_throws<FileError>([&] { read(layers); }, {"net.json", words});
  };
  refuses(R"({"type": "ReLU", "from": [0]})", "layers[0].from[0] must be an earlier position");
  refuses(R"({"type": "ReLU", "from": ["c"]})", "no input is called");
  refuses(R"({"type": "ReLU", "from": [-1, -1]})", "takes 1 inputs, not 2");
  refuses(R"({"type": "Sum"})", "needs two inputs");
  refuses(R"({"type": "Linear", "features": 2, "shared": true})", "no such layer");
  refuses(R"({"type": "DotProductAttention", "heads": 2, "key_heads": 1, "from": ["b", "b", "b"]})",
          "takes [3, 2] as its input 1");
  refuses(R"({"type": "DotProductAttention", "from": ["b", "b", "b"]})", "must divide");
  refuses(R"({"type": "LstmRecurrence", "features": 2, "from": ["b"]})", "RecurrentInput");
  refuses(R"({"type": "Upsample", "mode": "cubic"})", "nearest or bilinear");
}

TEST_CASE("loading renames tensors") {
  const TemporaryFolder folder;
  const auto path = folder.path() / "wrapped.safetensors";
  const Sequential net{Input{2}, Named{"fc", Linear{3}}};
  const Tensor<double> x({1, 2}, {1, 2});
  on_one_worker([&](Group& world) {
    auto wrapped = stirred_trainer(world, Layers(Sequential{Input{2}, Named{"module", net}}));
    io::save_weights(wrapped, path);
    auto plain = stirred_trainer(world, Layers(net));
    check_throws<FileError>([&] { io::load_weights(plain, path); },
                            {"module.fc.weight", ".rename"});
    check_throws<FileError>(
        [&] {
          io::load_weights(plain, path,
                           {.rename = {{"module.fc.weight", "x"}, {"module.fc.bias", "x"}}});
        },
        {"would be called x"});
    io::load_weights(plain, path, {.rename = {{"module.", ""}}});
    CHECK(plain.predict(x) == wrapped.predict(x));
    CHECK(io::load_model<Cpu<double>>(net, path, {}, {{"module.", ""}}).predict(x) ==
          wrapped.predict(x));
  });
}

TEST_CASE("the average of the weights survives a checkpoint, and is what a model gets") {
  const TemporaryFolder folder;
  const Sequential net{Input{4}, Linear{5}, ReLU{}, Linear{3}};
  const auto data = random_samples({4}, 3, 8);
  const auto run = [&](int workers, Index steps, const char* checkpoint) {
    Tensor<double> outputs;
    launch({.workers = workers}, [&](Group& world) {
      auto trainer =
          make_trainer<Cpu<double>>(DataParallel<>{.sharding = Sharding::weights}, world, net,
                                    SoftmaxCrossEntropy{}, WithAverage{AdamW{0.1}, 0.8});
      trainer.fit(data, {.batch = 4,
                         .checkpoints = io::checkpoints(trainer, folder.path() / checkpoint),
                         .steps = steps});
      const Tensor<double> last = trainer.predict(data);
      check_throws<Error>([&] { trainer.with_average([&] { trainer.step(data); }); },
                          {"within with_average"});
      check_throws<Error>(
          [&] {
            trainer.with_average([&] { trainer.parameters().set("2.bias", Tensor<double>({3})); });
          },
          {"within with_average"});
      trainer.with_average([&] { io::save_model(trainer, folder.path() / "model"); });
      CHECK(trainer.predict(data) == last);
      if (world.rank() > 0) return;
      outputs = io::load_model<Cpu<double>>(folder.path() / "model").predict(data);
      CHECK(relative_error(outputs, last) > 1e-3);
    });
    return outputs;
  };
  run(2, 3, "in parts");
  CHECK(relative_error(run(3, 6, "in parts"), run(1, 6, "whole")) < 1e-10);
}

TEST_CASE("timm's config.json says how a model takes photos") {
  const TemporaryFolder folder;
  const auto write = [&](const std::string& more) {
    folder.write(
        "config.json",
        R"({"architecture": "resnet18", "pretrained_cfg": {"input_size": [3, 224, 224], "crop_pct": 0.95,
        "mean": [0.5, 0.4, 0.3], "std": [0.2, 0.2, 0.2])" +
            more + "}}");
  };
  CHECK(!io::find_timm_model(folder.path()));
  write(R"(, "interpolation": "bicubic", "crop_mode": "center")");
  const io::TimmModel model = io::find_timm_model(folder.path() / "model.safetensors").value();
  CHECK(model.architecture == "resnet18");
  CHECK(model.transform == ImageTransform{.resize_to = 235,
                                          .interpolation = Interpolation::bicubic,
                                          .mean = {0.5, 0.4, 0.3},
                                          .deviation = 0.2});
  CHECK(io::find_timm_model(folder.path(), 95).value().transform.resize_to == 100);
  CHECK(!io::find_timm_model(folder.path() / "other.safetensors"));
  write(R"(, "crop_mode": "border")");
  check_throws<FileError>([&] { io::find_timm_model(folder.path()); }, {"crop_mode", "border"});
}

}  // namespace test_of_io_network_file
