// Makes config.json for a model that came from no folder, and completes any for saving.
#pragma once

#include <algorithm>
#include <string>

#include <dlpar/core/utf8.hpp>
#include <dlpar/io/hugging_face/config_fields.hpp>
#include <dlpar/io/hugging_face/model_folder.hpp>

namespace dlpar::detail {

struct ConfigFieldWriter {
  nlohmann::json& object;

  /// 0 stands for the default.
  void size(const char* key, Index value, Index /*most*/) const {
    if (value != 0) object[key] = value;
  }
  void probability(const char* key, double value) const { object[key] = value; }
  void positive(const char* key, double value) const { object[key] = value; }
  void flag(const char* key, bool value) const { object[key] = value; }
  void activation(const char* key, Activation value) const {
    object[key] =
        std::find_if(activation_names.begin(), activation_names.end(), [&](const auto& named) {
          return named.second == value;
        })->first;
  }
};

template <class Model>
nlohmann::json plain_config_of(Model model, const char* type) {
  nlohmann::json config{{"model_type", type}, {"bos_token_id", nullptr}, {"eos_token_id", nullptr}};
  for_each_field(model, ConfigFieldWriter{config});
  return config;
}

inline nlohmann::json config_of(const models::Gpt2& model) {
  return plain_config_of(model, "gpt2");
}

inline nlohmann::json config_of(models::Llama model) {
  nlohmann::json config = plain_config_of(model, "llama");
  if (model.padding_idx) config["pad_token_id"] = *model.padding_idx;
  if (model.rotary.factor == 1) return config;
  const bool is_linear = model.rotary.original_context == 0;
  nlohmann::json& rope = config["rope_scaling"];
  rope = {{"rope_type", is_linear ? "linear" : "llama3"}, {"factor", model.rotary.factor}};
  if (!is_linear) for_each_llama3_field(model.rotary, ConfigFieldWriter{rope});
  return config;
}

inline nlohmann::json config_of(const models::Vit& model, const Shape& image) {
  nlohmann::json config = plain_config_of(model, "vit");
  config["num_labels"] = model.classes;
  config["num_channels"] = image[0];
  config["image_size"] = {image[1], image[2]};
  config["patch_size"] = {model.patch.height, model.patch.width};
  return config;
}

inline std::string config_text(const ModelFolder& folder, NumberType scalar) {
  nlohmann::json config = folder.config;
  const std::array architectures{"GPT2LMHeadModel", "LlamaForCausalLM",
                                 "ViTForImageClassification"};
  config["architectures"] =
      nlohmann::json::array({architectures.at(folder.transformer.model.index())});
  // Or `transformers` would round the weights to the type that the first ones had.
  config["dtype"] = config["torch_dtype"] =
      scalar == NumberType::of<float>() ? "float32" : "float64";
  if (!folder.classes.empty()) {
    config.erase("num_labels");
    config["id2label"] = config["label2id"] = nlohmann::json::object();
  }
  for (std::size_t i = 0; i < folder.classes.size(); ++i) {
    config["id2label"][std::to_string(i)] = as_utf8(folder.classes[i]);
    config["label2id"][as_utf8(folder.classes[i])] = i;
  }
  return config.dump(2) + '\n';
}

}  // namespace dlpar::detail
