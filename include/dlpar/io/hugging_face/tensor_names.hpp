// How each model's parameters lie in its files. dlpar's own names are Llama's.
#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <dlpar/io/hugging_face/any_transformer.hpp>
#include <dlpar/runtime/parameter_info.hpp>

namespace dlpar::detail {

struct FileTensor {
  std::string name;
  Shape shape;
  std::vector<ParameterInfo> parts;  ///< Their rows follow each other, before any transposing.
  bool is_transposed = false;
  bool is_head = false;

  bool is_plain() const { return !is_transposed && parts[0].shape == shape; }
};

class TensorNames {
 public:
  explicit TensorNames(const AnyTransformer& transformer) {
    if (std::holds_alternative<models::Gpt2>(transformer.model)) {
      prefix_ = "transformer.";
      renamed_ = {{"embed_tokens", "wte"},
                  {"embed_positions", "wpe"},
                  {"layers", "h"},
                  {"norm", "ln_f"},
                  {"input_layernorm", "ln_1"},
                  {"post_attention_layernorm", "ln_2"},
                  {"self_attn", "attn"},
                  {"q_proj", "c_attn"},
                  {"k_proj", "c_attn"},
                  {"v_proj", "c_attn"},
                  {"o_proj", "c_proj"},
                  {"up_proj", "c_fc"},
                  {"down_proj", "c_proj"}};
      transposes_ = true;
    } else if (std::holds_alternative<models::Vit>(transformer.model)) {
      prefix_ = "vit.";
      renamed_ = {{"embed_patches", "embeddings.patch_embeddings.projection"},
                  {"cls_token", "embeddings.cls_token"},
                  {"layers", "encoder.layer"},
                  {"norm", "layernorm"},
                  {"input_layernorm", "layernorm_before"},
                  {"post_attention_layernorm", "layernorm_after"},
                  {"self_attn", "attention"},
                  {"q_proj", "attention.query"},
                  {"k_proj", "attention.key"},
                  {"v_proj", "attention.value"},
                  {"o_proj", "output.dense"},
                  {"mlp", ""},
                  {"up_proj", "intermediate.dense"},
                  {"down_proj", "output.dense"}};
    }
  }

  /// Of all names but the head's. A folder that was saved without a head leaves it out.
  const std::string& prefix() const { return prefix_; }

  std::vector<FileTensor> of(const std::vector<ParameterInfo>& parameters) const {
    std::vector<FileTensor> tensors;
    std::map<std::string, std::size_t> places;
    for (const ParameterInfo& parameter : parameters) {
      FileTensor own = alone(parameter);
      const auto [place, is_new] = places.try_emplace(own.name, tensors.size());
      if (is_new) {
        tensors.push_back(std::move(own));
        continue;
      }
      FileTensor& shared = tensors[place->second];
      const int axis = shared.is_transposed ? 1 : 0;
      shared.shape = shared.shape.with(axis, shared.shape[axis] + parameter.shape[0]);
      shared.parts.push_back(parameter);
    }
    return tensors;
  }

  /// Masks and frequencies, which follow from the settings; and a layer that no classifier uses.
  static bool is_spare(std::string_view name) {
    return name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias") ||
           name.ends_with("rotary_emb.inv_freq") ||
           name.find("pooler.dense.") != std::string_view::npos;
  }

 private:
  FileTensor alone(const ParameterInfo& parameter) const {
    const std::string& name = parameter.name;
    const Shape& shape = parameter.shape;
    if (name.starts_with("lm_head.") || name.starts_with("classifier."))
      return {name, shape, {parameter}, false, true};
    if (prefix_ == "vit." && name == "embed_positions.weight")
      return {prefix_ + "embeddings.position_embeddings", shape.batched(1), {parameter}};
    std::string whole = prefix_;
    for (std::size_t first = 0; first < name.size();) {
      const std::size_t end = std::min(name.find('.', first), name.size());
      const std::string_view word = std::string_view(name).substr(first, end - first);
      const std::string_view theirs = renamed_.contains(word) ? renamed_.at(word) : word;
      if (!theirs.empty()) whole.append(theirs).append(end < name.size() ? "." : "");
      first = end + 1;
    }
    if (name == "cls_token") return {whole, shape.batched(1).batched(1), {parameter}};
    // GPT-2's layers keep their weights as [inputs, outputs].
    const bool is_transposed = transposes_ && shape.rank() == 2 && name.starts_with("layers.");
    return {whole, is_transposed ? Shape{shape[1], shape[0]} : shape, {parameter}, is_transposed};
  }

  std::string prefix_ = "model.";
  std::map<std::string_view, std::string_view> renamed_;
  bool transposes_ = false;
};

}  // namespace dlpar::detail
