// The operators for each layer on sequences.
#pragma once

#include <cmath>
#include <numeric>
#include <string>

#include <dlpar/io/onnx/layers.hpp>

namespace dlpar::detail::onnx {

inline std::string translate(Translation& t, const Embedding& /*layer*/) {
  return t.gather(t.parameter(0), t.tokens(0), 0);
}
inline std::string translate(Translation& t, const TiedLinear& /*layer*/) {
  return translate(t, Linear{});
}
inline std::string translate(Translation& t, const BothDirections& /*layer*/) {
  return t.node("Concat", {t.x(), t.x(1)}, {{"axis", 2}});
}

inline std::string translate(Translation& t, const PositionEmbedding& /*layer*/) {
  return t.node("Add", {t.x(), t.slice(t.parameter(0), {0, t.shape()[0]}, 0)});
}

inline std::string translate(Translation& t, const ClassToken& /*layer*/) {
  const std::string first =
      t.node("Pad", {t.reshape(t.parameter(0), {1, -1}), t.integers({0, 0, t.shape()[0], 0})});
  return t.node("Add", {t.node("Pad", {t.x(), t.integers({0, 1, 0, 0, 0, 0})}), first});
}

inline std::string translate(Translation& t, const FlattenPixels& /*layer*/) {
  return t.permute(t.reshape_samples(t.x(), {t.shape()[0], rows_in(t.shape())}), {0, 2, 1});
}

inline std::string translate(Translation& t, const RMSNorm& norm) {
  const std::string mean = t.node("ReduceMean", {t.node("Mul", {t.x(), t.x()}), t.integers({-1})});
  return t.node("Mul",
                {t.node("Div", {t.x(), t.node("Sqrt", {t.node("Add", {mean, t.real(norm.eps)})})}),
                 t.parameter(0)});
}

inline std::string translate(Translation& t, const Rotation& layer) {
  const Index tokens = t.shape()[0];
  const Index pairs = layer.head_size / 2;
  std::vector<float> cosines;
  std::vector<float> sines;
  for (Index i = 0; i < tokens * 2 * pairs; ++i) {
    const Index position = i / (2 * pairs);
    const double angle =
        static_cast<float>(position) * frequency_of(layer.rotary, i % pairs, 2 * pairs);
    cosines.push_back(static_cast<float>(std::cos(angle)));
    sines.push_back(
        static_cast<float>(i % (2 * pairs) < pairs ? -std::sin(angle) : std::sin(angle)));
  }
  const Shape table{tokens, 1, 2, pairs};
  const std::string halves =
      t.reshape_samples(t.x(), table.with(1, t.shape()[1] / layer.head_size));
  const std::string swapped = t.gather(halves, t.integers({1, 0}), 3);
  return t.reshape_samples(t.node("Add", {t.node("Mul", {halves, t.reals(cosines, table)}),
                                          t.node("Mul", {swapped, t.reals(sines, table)})}),
                           t.shape());
}

/// [batch, tokens], and true where a token is no padding.
inline std::string is_live(Translation& t, Index input, Index padding_token) {
  return t.node("Not", {t.node("Equal", {t.tokens(input), t.integer(padding_token)})});
}

inline std::string positions(Translation& t, const Shape& shape) {
  Ints all(shape.elements());
  std::iota(all.begin(), all.end(), 0);
  return t.integers(all, shape);
}

inline std::string translate(Translation& t, const DotProductAttention& layer) {
  const Index tokens = t.shape()[0];
  const Index size = t.shape()[1] / layer.heads;
  // [batch, key head, head of that, token, feature]
  const auto heads = [&](Index input, Index in_group, const Ints& order) {
    return t.permute(t.reshape_samples(t.x(input), {tokens, layer.key_heads, in_group, size}),
                     order);
  };
  const std::string products = t.node(
      "MatMul",
      {heads(0, layer.heads / layer.key_heads, {0, 2, 3, 1, 4}), heads(1, 1, {0, 2, 3, 4, 1})});
  std::string scores = t.node("Mul", {products, t.real(1 / std::sqrt(static_cast<double>(size)))});
  std::string sees;
  if (layer.causal)
    sees = t.node("GreaterOrEqual", {positions(t, {tokens, 1}), positions(t, {1, tokens})});
  if (layer.padding_token) {
    const std::string live =
        t.reshape_samples(is_live(t, 3, *layer.padding_token), {1, 1, 1, tokens});
    sees = sees.empty() ? live : t.node("And", {sees, live});
  }
  if (!sees.empty()) scores = t.node("Where", {sees, scores, t.real(-1e30)});
  std::string shares = t.node("Softmax", {scores});
  // A query that sees nothing gives zeros.
  if (layer.padding_token) shares = t.node("Mul", {shares, t.cast(sees, ElementType::float32)});
  return t.reshape_samples(
      t.permute(t.node("MatMul", {shares, heads(2, 1, {0, 2, 3, 1, 4})}), {0, 3, 1, 2, 4}),
      t.shape());
}

inline std::string translate(Translation& t, const TokenPool& pool) {
  if (!pool.padding_token) {
    if (pool.choice == TokenChoice::mean)
      return t.node("ReduceMean", {t.x(), t.integers({1})}, {{"keepdims", 0}});
    return t.gather(t.x(), t.integer(pool.choice == TokenChoice::first ? 0 : -1), 1);
  }
  const std::string live = t.cast(is_live(t, 1, *pool.padding_token), ElementType::float32);
  const std::string count = t.node("ReduceSum", {live, t.integers({1})});
  std::string weights;
  if (pool.choice == TokenChoice::mean) {
    weights = t.node("Div", {live, t.node("Max", {count, t.real(1)})});
  } else {
    const std::string is_chosen =
        t.node("Equal", {t.node("CumSum", {live, t.integer(1)}),
                         pool.choice == TokenChoice::first ? t.real(1) : count});
    weights = t.node("Mul", {live, t.cast(is_chosen, ElementType::float32)});
  }
  return t.node("Flatten",
                {t.node("MatMul", {t.reshape_samples(weights, {1, t.shape()[0]}), t.x()})});
}

/// ONNX's recurrent operators multiply the input themselves.
inline std::string translate(Translation& t, const RecurrentInput& /*layer*/) {
  const Graph& graph = t.graph();
  const std::vector<Index>& readers = graph.values()[t.number() + 1].readers;
  const auto is_recurrence = [&](Index n) {
    return graph.layers()[n].stored_type.ends_with("Recurrence");
  };
  if (readers.size() != 1 || !is_recurrence(readers[0]))
    throw Error(text(t.layer().title(), " must lead to a recurrence"));
  return t.x();
}

template <class Kind>
std::string translate(Translation& t, const Recurrence<Kind>& layer) {
  const Index source = t.layer().source;
  if (source < 0 || t.graph().layers()[source].stored_type != RecurrentInput::stored_as ||
      t.graph().layers()[source].parameters.size() != t.layer().parameters.size())
    throw Error(text(t.layer().title(), " must follow a RecurrentInput like it"));
  constexpr bool is_lstm = std::same_as<Kind, LstmCell>;
  const Index tokens = t.shape()[0];
  const Index width = Kind::gates * layer.features;
  const auto in_order = [&](const std::string& rows, const Ints& sizes) {
    const Ints gates = is_lstm ? Ints{0, 3, 1, 2} : Ints{1, 0, 2};
    return t.reshape(t.gather(t.reshape(rows, {Kind::gates, -1}), t.integers(gates), 0), sizes);
  };
  std::vector<std::string> operands{t.x(), in_order(t.parameter(0, source), {1, width, -1}),
                                    in_order(t.parameter(0), {1, width, -1}), "", ""};
  if (layer.bias)
    operands[3] = t.node(
        "Concat", {in_order(t.parameter(1, source), {1, -1}), in_order(t.parameter(1), {1, -1})},
        {{"axis", 1}});

  const auto pick = [&](const std::string& rows, const std::string& places) {
    return t.node("GatherND", {rows, t.reshape_samples(places, {tokens, 1})}, {{"batch_dims", 1}});
  };
  std::string live;
  if (layer.padding_token) {  // The operators allow for padding only at the end, so it is moved
                              // there.
    live = t.cast(is_live(t, 1, *layer.padding_token), ElementType::int64);
    const std::string keys =
        t.node("Sub", {positions(t, {tokens}), t.node("Mul", {live, t.integer(tokens)})});
    const std::string order = t.fresh_name("order");
    t.node("TopK", {keys, t.integers({tokens})}, {{"largest", 0}}, {t.fresh_name("keys"), order});
    operands[0] = pick(operands[0], order);
    const std::string count = t.node("ReduceSum", {live, t.integers({1})}, {{"keepdims", 0}});
    operands[4] = t.cast(t.node("Max", {count, t.integer(1)}), ElementType::int32);
  }
  operands[0] = t.permute(operands[0], {1, 0, 2});
  const Attribute size{"hidden_size", layer.features};
  const Attribute direction{"direction", layer.reverse ? "reverse" : "forward"};
  const std::string states =
      is_lstm ? t.node("LSTM", operands, {size, direction})
              : t.node("GRU", operands, {size, direction, {"linear_before_reset", 1}});
  std::string y = t.reshape_samples(t.permute(states, {2, 0, 1, 3}), t.layer().output);
  if (!layer.padding_token) return y;
  const std::string places =
      t.node("Mul", {t.node("CumSum", {live, t.integer(1)}, {{"exclusive", 1}}), live});
  return t.node(
      "Mul", {pick(y, places), t.reshape_samples(t.cast(live, ElementType::float32), {tokens, 1})});
}

}  // namespace dlpar::detail::onnx
