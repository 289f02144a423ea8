// Reads config.json. A key that is absent has the default of `transformers`. One that would change
// what the model computes is honoured or refused, and the others are kept for saving.
#pragma once

#include <string>
#include <vector>

#include <dlpar/io/formats/json_settings.hpp>
#include <dlpar/io/hugging_face/config_fields.hpp>
#include <dlpar/io/hugging_face/model_folder.hpp>

namespace dlpar::detail {

inline Index size_at(const JsonPlace& place, Index most) {
  const auto size = place.as<Index>();
  if (size < 1 || size > most) place.reject(text("must be from 1 to ", most));
  return size;
}

/// One number, or [height, width].
inline Size2 sides_at(const JsonPlace& place) {
  constexpr Index most = ImageTransform::max_side;
  if (!place.is_list()) return size_at(place, most);
  const std::vector<JsonPlace> sides = place.items();
  if (sides.size() != 2) place.reject("must be one number or two");
  return {size_at(sides[0], most), size_at(sides[1], most)};
}

inline void refuse_unless(const JsonPlace& object, const std::string& key,
                          const nlohmann::json& supported) {
  const std::optional<JsonPlace> given = setting_of(object, key);
  if (given && given->value() != supported)
    given->reject("is not supported unless it is " + supported.dump());
}

struct ConfigFieldReader {
  JsonPlace object;

  void size(const char* key, Index& value, Index most) const {
    if (const auto given = setting_of(object, key)) value = size_at(*given, most);
  }

  void probability(const char* key, double& value) const {
    if (const auto given = setting_of(object, key)) given->read(value);
    if (value < 0 || value > 1) object.at(key).reject("must be from 0 to 1");
  }

  void positive(const char* key, double& value) const {
    if (const auto given = setting_of(object, key)) given->read(value);
    if (value < 1e-30 || value > 1e30) object.at(key).reject("must be from 1e-30 to 1e30");
  }

  void flag(const char* key, bool& value) const { value = flag_of(object, key, value); }

  void activation(const char* key, Activation& value) const {
    const std::optional<JsonPlace> given = setting_of(object, key);
    if (!given) return;
    for (const auto& [name, activation] : activation_names) {
      if (name == given->as<std::string>()) return void(value = activation);
    }
    refuse_choice(*given, "gelu, gelu_new, silu and relu");
  }
};

inline void require_multiple(const char* key, Index value, const char* other_key, Index other) {
  if (value % other != 0)
    throw Error(text(key, ", ", value, ", must be a multiple of ", other_key, ", ", other));
}

inline models::Gpt2 read_gpt2(const JsonPlace& top) {
  models::Gpt2 model{.mlp_width = 0};
  const ConfigFieldReader fields{top};
  for_each_field(model, fields);
  // `transformers` takes these for the same.
  fields.size("hidden_size", model.width, largest_size);
  fields.size("max_position_embeddings", model.positions, largest_size);
  fields.size("num_attention_heads", model.heads, largest_size);
  fields.size("num_hidden_layers", model.layers, most_layers);
  require_multiple("n_embd", model.width, "n_head", model.heads);
  refuse_unless(top, "scale_attn_weights", true);
  refuse_flag(top, "scale_attn_by_inverse_layer_idx");
  return model;
}

inline void read_rotary(const JsonPlace& top, Rotary& rotary) {
  refuse_flag(top, "rope_interleaved");
  refuse_unless(top, "partial_rotary_factor", 1);
  std::optional<JsonPlace> rope = setting_of(top, "rope_scaling");
  if (!rope || rope->keys().empty()) rope = setting_of(top, "rope_parameters");
  if (!rope) return;
  const ConfigFieldReader fields{*rope};
  refuse_unless(*rope, "partial_rotary_factor", 1);
  fields.positive("rope_theta", rotary.base);
  const std::optional<JsonPlace> type =
      setting_of(*rope, rope->find("rope_type") ? "rope_type" : "type");
  const std::string kind = type ? type->as<std::string>() : "default";
  if (kind == "default") return;
  if (kind != "linear" && kind != "llama3") refuse_choice(*type, "default, linear and llama3");
  rope->at("factor").as<double>();
  fields.positive("factor", rotary.factor);
  if (kind == "linear") return;
  for (const char* const key :
       {"original_max_position_embeddings", "low_freq_factor", "high_freq_factor"})
    rope->at(key).as<double>();
  for_each_llama3_field(rotary, fields);
  if (rotary.high_turns <= rotary.low_turns)
    rope->at("high_freq_factor").reject("must be above low_freq_factor");
}

inline models::Llama read_llama(const JsonPlace& top) {
  models::Llama model{.vocabulary = 32000,
                      .positions = 2048,
                      .width = 4096,
                      .layers = 32,
                      .heads = 32,
                      .key_heads = 0,
                      .mlp_width = 11008,
                      .rotary = {},
                      .eps = 1e-6,
                      .tied = false,
                      .deviation = 0.02};
  for_each_field(model, ConfigFieldReader{top});
  read_rotary(top, model.rotary);
  refuse_unless(top, "sliding_window", nullptr);
  if (model.key_heads == 0) model.key_heads = model.heads;
  require_multiple("num_attention_heads", model.heads, "num_key_value_heads", model.key_heads);
  if (model.head_size == 0) {
    require_multiple("hidden_size", model.width, "num_attention_heads", model.heads);
    model.head_size = model.width / model.heads;
  }
  if (model.head_size % 2 != 0) throw Error(text("head_dim, ", model.head_size, ", must be even"));
  if (const std::optional<JsonPlace> pad = setting_of(top, "pad_token_id")) {
    // Early files have -1, which PyTorch counts from the end.
    model.padding_idx = pad->value() == -1 ? model.vocabulary - 1 : pad->as<Index>();
    if (*model.padding_idx >= model.vocabulary) pad->reject("must be below vocab_size");
  }
  return model;
}

inline std::vector<std::string> read_classes(const JsonPlace& top) {
  const std::optional<JsonPlace> labels = setting_of(top, "id2label");
  Index count = 2;
  ConfigFieldReader{top}.size("num_labels", count, Index{1} << 20);
  std::vector<std::string> names(labels ? labels->keys().size() : count);
  if (names.empty()) labels->reject("must not be empty");
  for (std::size_t i = 0; i < names.size(); ++i)
    names[i] = labels ? labels->at(std::to_string(i)).as<std::string>() : text("LABEL_", i);
  return names;
}

inline void read_vit(const JsonPlace& top, ModelFolder& folder) {
  models::Vit model;
  const ConfigFieldReader fields{top};
  for_each_field(model, fields);
  require_multiple("hidden_size", model.width, "num_attention_heads", model.heads);
  refuse_unless(top, "head_dim", model.width / model.heads);
  Size2 sides = 224;
  Index channels = 3;
  fields.size("num_channels", channels, 1024);
  if (const auto given = setting_of(top, "image_size")) sides = sides_at(*given);
  if (const auto given = setting_of(top, "patch_size")) model.patch = sides_at(*given);
  if (model.patch.height > sides.height || model.patch.width > sides.width)
    throw Error("patch_size must not be above image_size");
  folder.image = {channels, sides.height, sides.width};
  folder.classes = read_classes(top);
  model.classes = std::ssize(folder.classes);
  folder.transformer = {model};
}

/// They stay as they are if the key is absent.
inline void read_end_tokens(const JsonPlace& top, std::vector<Token>& tokens) {
  const std::optional<JsonPlace> given = top.find("eos_token_id");
  if (!given) return;
  tokens.clear();
  if (given->is_null()) return;
  for (const JsonPlace& token : given->is_list() ? given->items() : std::vector{*given})
    tokens.push_back(static_cast<Token>(token.as<Index>()));
}

inline void read_config(const JsonPlace& top, ModelFolder& folder) {
  const auto type = top.at("model_type").as<std::string>();
  if (type == "gpt2") {
    folder.transformer = {read_gpt2(top)};
    folder.end_tokens = {50256};
  } else if (type == "llama") {
    folder.transformer = {read_llama(top)};
    folder.end_tokens = {2};
  } else if (type == "vit") {
    read_vit(top, folder);
  } else {
    refuse_choice(top.at("model_type"), "gpt2, llama and vit");
  }
  refuse_unless(top, "quantization_config", nullptr);
  refuse_unless(top, "pruned_heads", nlohmann::json::object());
  refuse_unless(top, "is_causal", type != "vit");
  refuse_flag(top, "add_cross_attention");
  read_end_tokens(top, folder.end_tokens);
  folder.config = top.value();
}

}  // namespace dlpar::detail
