// The keys of config.json, listed once for reading and for writing.
#pragma once

#include <array>
#include <string_view>
#include <utility>

#include <dlpar/nn/models/transformers.hpp>

namespace dlpar::detail {

inline constexpr Index most_layers = 1024;
inline constexpr Index largest_size = Index{1} << 24;

/// The first name of each is the one that is written.
inline constexpr std::array<std::pair<std::string_view, Activation>, 8> activation_names{
    {{"gelu", Activation::gelu},
     {"gelu_new", Activation::tanh_gelu},
     {"silu", Activation::silu},
     {"relu", Activation::relu},
     {"gelu_python", Activation::gelu},
     {"gelu_pytorch_tanh", Activation::tanh_gelu},
     {"gelu_fast", Activation::tanh_gelu},
     {"swish", Activation::silu}}};

// `fields` has `size`, `probability`, `positive`, `flag` and `activation`.

template <class Fields>
void for_each_field(models::Gpt2& model, const Fields& fields) {
  fields.size("vocab_size", model.vocabulary, largest_size);
  fields.size("n_positions", model.positions, largest_size);
  fields.size("n_embd", model.width, largest_size);
  fields.size("n_layer", model.layers, most_layers);
  fields.size("n_head", model.heads, largest_size);
  fields.size("n_inner", model.mlp_width, largest_size);
  fields.activation("activation_function", model.activation);
  fields.positive("layer_norm_epsilon", model.eps);
  fields.probability("resid_pdrop", model.dropout);
  fields.probability("embd_pdrop", model.embedding_dropout);
  fields.probability("attn_pdrop", model.attention_dropout);
  fields.flag("tie_word_embeddings", model.tied);
  fields.positive("initializer_range", model.deviation);
}

/// Of Llama and ViT.
template <class Model, class Fields>
void for_each_common_field(Model& model, const Fields& fields) {
  fields.size("hidden_size", model.width, largest_size);
  fields.size("num_hidden_layers", model.layers, most_layers);
  fields.size("num_attention_heads", model.heads, largest_size);
  fields.size("intermediate_size", model.mlp_width, largest_size);
  fields.activation("hidden_act", model.activation);
  fields.positive("initializer_range", model.deviation);
}

template <class Fields>
void for_each_field(models::Llama& model, const Fields& fields) {
  for_each_common_field(model, fields);
  fields.size("vocab_size", model.vocabulary, largest_size);
  fields.size("max_position_embeddings", model.positions, largest_size);
  fields.size("num_key_value_heads", model.key_heads, largest_size);
  fields.size("head_dim", model.head_size, largest_size);
  fields.positive("rope_theta", model.rotary.base);
  fields.positive("rms_norm_eps", model.eps);
  fields.probability("attention_dropout", model.attention_dropout);
  fields.flag("attention_bias", model.attention_bias);
  fields.flag("mlp_bias", model.mlp_bias);
  fields.flag("tie_word_embeddings", model.tied);
}

template <class Fields>
void for_each_field(models::Vit& model, const Fields& fields) {
  for_each_common_field(model, fields);
  fields.positive("layer_norm_eps", model.eps);
  fields.probability("hidden_dropout_prob", model.dropout);
  fields.probability("attention_probs_dropout_prob", model.attention_dropout);
  fields.flag("qkv_bias", model.qkv_bias);
}

/// Those that Llama 3.1 has beside `factor`.
template <class Fields>
void for_each_llama3_field(Rotary& rotary, const Fields& fields) {
  fields.size("original_max_position_embeddings", rotary.original_context, largest_size);
  fields.positive("low_freq_factor", rotary.low_turns);
  fields.positive("high_freq_factor", rotary.high_turns);
}

}  // namespace dlpar::detail
