// The layers for sequences that dlpar::compiled holds.
#pragma once

#include <dlpar/compiled/instances.hpp>
#include <dlpar/nn/models/transformers.hpp>
#include <dlpar/nn/sequences/recurrent.hpp>

// clang-format off
// NOLINTBEGIN(bugprone-macro-parentheses)
#define DLPAR_SEQUENCE_LAYERS(kind, B)                                      \
  kind void add_layer<B>(Graph&, const BothDirections&, const Site&);       \
  kind void add_layer<B>(Graph&, const ClassToken&, const Site&);           \
  kind void add_layer<B>(Graph&, const DotProductAttention&, const Site&);  \
  kind void add_layer<B>(Graph&, const Embedding&, const Site&);            \
  kind void add_layer<B>(Graph&, const FlattenPixels&, const Site&);        \
  kind void add_layer<B>(Graph&, const PositionEmbedding&, const Site&);    \
  kind void add_layer<B>(Graph&, const Recurrence<GruCell>&, const Site&);  \
  kind void add_layer<B>(Graph&, const Recurrence<LstmCell>&, const Site&); \
  kind void add_layer<B>(Graph&, const RecurrentInput&, const Site&);       \
  kind void add_layer<B>(Graph&, const RMSNorm&, const Site&);              \
  kind void add_layer<B>(Graph&, const Rotation&, const Site&);             \
  kind void add_layer<B>(Graph&, const TanhGELU&, const Site&);             \
  kind void add_layer<B>(Graph&, const TiedLinear&, const Site&);           \
  kind void add_layer<B>(Graph&, const TokenPool&, const Site&)


// NOLINTEND(bugprone-macro-parentheses)
// clang-format on

namespace dlpar::detail {

DLPAR_SEQUENCE_LAYERS(extern template, Cpu<float>);
DLPAR_SEQUENCE_LAYERS(extern template, Cpu<double>);
DLPAR_SEQUENCE_LAYERS(extern template, void);

}  // namespace dlpar::detail
