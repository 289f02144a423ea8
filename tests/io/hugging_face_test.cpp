#include <dlpar/hugging_face.hpp>

#include <nlohmann/json.hpp>

#include <dlpar/train/trainer_description.hpp>

#include "support/sequence_values.hpp"
#include "support/temporary_folder.hpp"

namespace test_of_io_hugging_face {

using namespace dlpar;
using namespace dlpar::test;
using Path = std::filesystem::path;
using nlohmann::json;

Path fixture(const std::string& name) { return Path(DLPAR_FIXTURES "/files") / name; }

io::HuggingFaceModel::Network network_of(const io::HuggingFaceModel& model) {
  return model.takes_images() ? model.image_classifier() : model.language_model(7);
}

template <class T = double>
Trainer<Cpu<T>> trainer_of(Group& world, const io::HuggingFaceModel& model) {
  return make_trainer<ModelParallel<>, Cpu<T>>(world, network_of(model), SoftmaxCrossEntropy{},
                                               sgd_of_sequence_values);
}

Tensor<double> logits_of(const Path& folder, const std::string& name) {
  const io::HuggingFaceModel model(folder);
  return io::load_model<Cpu<double>>(network_of(model), model)
      .predict(sequence_value(name + "/inputs"));
}

/// A copy of a fixture, to be changed.
struct Copy : TemporaryFolder {
  explicit Copy(const std::string& name) { std::filesystem::copy(fixture(name), path()); }

  void patch(const std::string& file, const char* changes) const {
    json content = json::parse(read(file));
    content.merge_patch(json::parse(changes));
    write(file, content.dump());
  }

  /// Writes the weights again, each under the names that `rename` gives.
  void rewrite(FunctionRef<std::vector<std::string>(const std::string&)> rename) const {
    const io::Safetensors file(path() / "model.safetensors");
    detail::TensorShapes shapes;
    std::string bytes;
    for (const auto& [name, entry] : file.entries()) {
      const Tensor<float> values = file.read<float>(name);
      for (const std::string& other : rename(name)) {
        shapes.emplace_back(other, entry.shape);
        bytes.append(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float));
      }
    }
    write("model.safetensors", detail::safetensors_preamble<float>(shapes) + bytes);
  }
};

TEST_CASE_TEMPLATE("GPT-2, Llama and ViT train as in transformers, and are saved as they were read",
                   T, float, double) {
  for (const char* const name : {"gpt2", "llama", "vit"}) {
    // Even in `double`, transformers takes Llama's norms and angles in `float`.
    const double tolerance = std::same_as<T, float> || name == std::string("llama") ? 1e-5 : 1e-12;
    const io::HuggingFaceModel model(fixture(name));
    const TemporaryFolder folder;
    launch({.workers = 3}, [&](Group& world) {
      auto trainer = trainer_of<T>(world, model);
      CHECK(io::load_weights(trainer, model).loaded.size() == trainer.parameters().list().size());
      check_three_steps(name, trainer, tolerance);
      io::save_pretrained(trainer, model, folder.path() / "tuned");
    });
    CHECK(relative_error(logits_of(folder.path() / "tuned", name),
                         sequence_value(name + std::string("/later_logits"))) < tolerance);
    CHECK(json::parse(folder.read("tuned/config.json"))["dtype"] ==
          (std::same_as<T, float> ? "float32" : "float64"));
    CHECK(std::filesystem::exists(
        folder.path() / "tuned" /
        (model.takes_images() ? "preprocessor_config.json" : "generation_config.json")));
  }
}

TEST_CASE("a greedy continuation is that of transformers") {
  for (const std::string name : {"gpt2", "llama"}) {
    const io::HuggingFaceModel model(fixture(name));
    const Tensor<double> inputs = sequence_value(name + "/inputs");
    const std::vector<Token> prompt(inputs.begin(), inputs.begin() + 3);
    const auto made = generate(io::load_model<Cpu<float>>(model.language_model(12), model), prompt,
                               {.tokens = 9, .temperature = 0});
    CHECK(relative_error(made, sequence_value(name + "/greedy")) == 0);
    CHECK(model.end_tokens().empty());
  }
}

TEST_CASE("weights load under each of the names that folders have") {
  using Names = std::vector<std::string>;
  const std::string table = "transformer.wte.weight";
  const auto error_after = [](FunctionRef<Names(const std::string&)> rename) {
    const Copy copy("gpt2");
    copy.rewrite(rename);
    return relative_error(logits_of(copy.path(), "gpt2"), sequence_value("gpt2/logits"));
  };
  CHECK(error_after([](const std::string& name) {
          return Names{name.substr(name.find('.') + 1)};
        }) < 1e-12);
  CHECK(error_after([&](const std::string& name) {
          return name == table ? Names{"lm_head.weight"} : Names{name};
        }) < 1e-12);
  CHECK(error_after([&](const std::string& name) {
          return name == table ? Names{name, "lm_head.weight", "h.0.attn.bias"} : Names{name};
        }) < 1e-12);

  const auto refuses = [&](const std::string& changed, const Names& names,
                           std::initializer_list<std::string_view> words) {
    check_throws<FileError>(
        [&] {
          error_after(
              [&](const std::string& name) { return name == changed ? names : Names{name}; });
        },
        words);
  };
  refuses("transformer.wpe.weight", {"transformer.wpe.weight", "lm_head.weight"},
          {"lm_head.weight differs", "tie_word_embeddings"});
  refuses(table, {table, "score.weight"}, {"has a tensor score.weight"});
  refuses("transformer.h.1.attn.c_attn.bias", {},
          {"has no tensor transformer.h.1.attn.c_attn.bias"});
}

TEST_CASE("a setting that is not honoured is refused by its name") {
  const auto refuses = [](const char* name, const char* changes, std::string_view words,
                          const char* file = "config.json") {
    INFO(changes);
    const Copy copy(name);
    copy.patch(file, changes);
    check_throws<FileError>(
        [&] {
          logits_of(copy.path(), name);
          io::HuggingFaceModel(copy.path()).image_transform();
        },
        {words});
  };
  refuses("gpt2", R"({"model_type": "bert"})", "model_type is \"bert\"");
  refuses("gpt2", R"({"scale_attn_weights": false})", "scale_attn_weights");
  refuses("gpt2", R"({"scale_attn_by_inverse_layer_idx": true})",
          "scale_attn_by_inverse_layer_idx");
  refuses("gpt2", R"({"add_cross_attention": true})", "add_cross_attention");
  refuses("gpt2", R"({"activation_function": "mish"})", "activation_function is \"mish\"");
  refuses("gpt2", R"({"pruned_heads": {"0": [1]}})", "pruned_heads");
  refuses("gpt2", R"({"n_head": 4})", "n_embd, 6, must be a multiple of n_head, 4");
  refuses("gpt2", R"({"n_layer": 1000000})", "n_layer must be from 1 to 1024");
  refuses("gpt2", R"({"attn_pdrop": 2})", "attn_pdrop");
  refuses("gpt2", R"({"n_inner": 7})", "c_fc.weight is [6, 24], but by config.json it is [6, 7]");
  refuses("llama", R"({"rope_parameters": {"rope_type": "yarn"}})",
          "rope_parameters.rope_type is \"yarn\"");
  refuses("llama", R"({"rope_scaling": {"type": "dynamic", "factor": 2}})", "rope_scaling.type");
  refuses("llama", R"({"rope_parameters": {"factor": null}})", "needs \"factor\"");
  refuses("llama", R"({"partial_rotary_factor": 0.5})", "partial_rotary_factor");
  refuses("llama", R"({"sliding_window": 4})", "sliding_window");
  refuses("llama", R"({"quantization_config": {"bits": 4}})", "quantization_config");
  refuses("llama", R"({"pad_token_id": 13})", "pad_token_id");
  refuses("llama", R"({"weight_map": {"x": "../gpt2/model.safetensors"}})", "same folder",
          "model.safetensors.index.json");
  refuses("llama", R"({"weight_map": {"x": "lost.safetensors"}})", "lost.safetensors",
          "model.safetensors.index.json");
  refuses("vit", R"({"id2label": {"1": null}})", "id2label needs \"1\"");
  refuses("vit", R"({"do_center_crop": true})", "do_center_crop", "preprocessor_config.json");
  refuses("vit", R"({"size": {"height": 9}})", "image_size", "preprocessor_config.json");
  check_throws<FileError>([] { io::HuggingFaceModel("distilbert/distilgpt2").positions(); },
                          {"is not a folder"});
  check_throws<Error>([] { io::HuggingFaceModel(fixture("gpt2")).language_model(13); },
                      {"from 1 to 12, not 13"});
  check_throws<Error>([] { io::HuggingFaceModel(fixture("vit")).language_model(4); },
                      {"is an image classifier"});
}

TEST_CASE("ViT takes other classes, and keeps its way with photos") {
  const io::HuggingFaceModel published(fixture("vit"));
  CHECK(published.class_names() == std::vector<std::string>{"ant", "bee", "cat"});
  const io::HuggingFaceModel model = published.with_classes({"bee", "cat", "\"dog\""});
  const TemporaryFolder folder;
  on_one_worker([&](Group& world) {
    auto trainer = trainer_of(world, model);
    CHECK(io::load_weights(trainer, model).missing ==
          std::vector<std::string>{"classifier.weight", "classifier.bias"});
    io::save_pretrained(trainer, model, folder.path());
  });
  const io::HuggingFaceModel saved(folder.path());
  CHECK(saved.class_names() == model.class_names());
  CHECK(saved.image_transform() == ImageTransform{.height = 8,
                                                  .width = 8,
                                                  .resize = Resize::stretch,
                                                  .mean = 0.5,
                                                  .deviation = {0.5, 0.25, 1}});
}

TEST_CASE("a model that came from no folder is saved as one") {
  const ImageTransform transform{1, 4, 6, Resize::stretch, 0, Interpolation::bicubic, 0.25, 2};
  const models::Llama llama{.vocabulary = 13,
                            .width = 8,
                            .layers = 1,
                            .heads = 2,
                            .key_heads = 1,
                            .mlp_width = 4,
                            .rotary = {20, 3, 8, 0.5, 2},
                            .attention_bias = true,
                            .padding_idx = 1,
                            .deviation = 0.5};
  for (const io::HuggingFaceModel& model :
       {io::HuggingFaceModel(models::Gpt2{.vocabulary = 13,
                                          .width = 4,
                                          .layers = 1,
                                          .heads = 2,
                                          .activation = Activation::relu,
                                          .tied = false}),
        io::HuggingFaceModel(llama),
        io::HuggingFaceModel(
            models::Vit{.classes = 3, .patch = {2, 3}, .width = 4, .layers = 1, .heads = 2},
            transform)}) {
    const TemporaryFolder folder;
    on_one_worker([&](Group& world) {
      auto trainer = trainer_of(world, model);
      check_throws<Error>([&] { io::load_weights(trainer, model); }, {"no weights"});
      io::save_pretrained(trainer, model, folder.path());
      const io::HuggingFaceModel saved(folder.path());
      const auto data = random_samples(trainer.core().graph(), 2);
      CHECK(io::load_model<Cpu<double>>(network_of(saved), saved).predict(data) ==
            trainer.predict(data));
      if (model.takes_images()) CHECK(saved.image_transform() == transform);
    });
  }
  // Each of its settings comes through the file.
  const auto network = io::HuggingFaceModel(llama).language_model(7);
  const auto facts_of = [](const auto& net) {
    return detail::describe_network(detail::GraphBuilder<void>(net).layers());
  };
  CHECK(facts_of(network).differences_from(facts_of(Sequential{Input{7}, llama})).empty());
}

TEST_CASE("a folder is left as it was if it cannot take the model") {
  const Copy copy("gpt2");
  const std::string weights = copy.read("model.safetensors");
  const io::HuggingFaceModel model(fixture("gpt2"));
  on_one_worker([&](Group& world) {
    auto trainer = trainer_of(world, model);
    check_throws<Error>(
        [&] { io::save_pretrained(trainer, io::HuggingFaceModel(fixture("llama")), copy.path()); },
        {"is not one that"});
    const Path other = copy.write("tokenizer.json", "{}");
    check_throws<FileError>([&] { io::save_pretrained(trainer, model, copy.path()); },
                            {"tokenizer.json", "another model's"});
    std::filesystem::remove(other);
    Tensor<double> bias({6});
    bias(1) = std::numeric_limits<double>::infinity();
    trainer.parameters().set("layers.1.self_attn.k_proj.bias", bias);
    check_throws<DivergenceError>([&] { io::save_pretrained(trainer, model, copy.path()); },
                                  {"c_attn.bias is not finite"});
  });
  CHECK(copy.read("model.safetensors") == weights);
}

}  // namespace test_of_io_hugging_face
