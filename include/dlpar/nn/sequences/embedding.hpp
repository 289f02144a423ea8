#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <dlpar/core/settings.hpp>
#include <dlpar/graph/wiring.hpp>
#include <dlpar/nn/layers/linear.hpp>

namespace dlpar {
namespace detail {

/// A worker may have only some rows of the table. It gives zeros for the other tokens.
template <Backend B>
class EmbeddingStage final : public Stage<B> {
  using T = typename B::Scalar;

 public:
  EmbeddingStage(const StageSetup<B>& setup, Index features, Index without_gradient)
      : backend_(setup.backend),
        weight_(setup.parameters[0]),
        table_{B::layout(weight_.role, {setup.outputs.size(), features}, 1), setup.outputs},
        features_(features),
        without_gradient_(without_gradient) {}

  Needs prepare(const Workload& /*workload*/) override { return {.reads_output = false}; }

  void forward(const Pass<B>& pass) override {
    backend_.for_each_cell({1, std::ssize(pass.input), features_},
                           LookUp{table_, weight_.values, pass.input, pass.output});
  }

  void backward(const Pass<B>& pass) override {
    if (!weight_.accumulates) zero(backend_, weight_.gradient);
    const Index shares = backend_.stream() != nullptr ? 256 : 1;
    const Index at_once = std::max<Index>(backend_.elements_at_once() / features_, 1);
    for (Index first = 0; first < std::ssize(pass.input) && !weight_.gradient.empty();
         first += at_once) {
      backend_.for_each_cell({1, shares, features_},
                             AddRows{table_, weight_.gradient, pass.input, pass.output_gradient,
                                     piece(first, at_once, std::ssize(pass.input)), features_,
                                     shares, without_gradient_});
    }
  }

  struct Table {
    decltype(B::layout({}, {}, 1)) layout;
    Range rows;

    DLPAR_HOST_DEVICE bool has(Index token) const {
      return token >= rows.begin && token < rows.end;
    }
    DLPAR_HOST_DEVICE Index offset(Index token, Index column) const {
      return layout.offset(token - rows.begin, column);
    }
  };

  struct LookUp {
    Table table;
    ConstValues<B> weight;
    ConstValues<B> tokens;
    Values<B> y;

    DLPAR_HOST_DEVICE void operator()(Cell c) const {
      const auto token = static_cast<Index>(tokens[c.row]);
      y[c.index] = table.has(token) ? weight[table.offset(token, c.column)] : T{};
    }
  };

  /// Each cell owns a column of a share of the table's rows, so every sum is taken in order.
  struct AddRows {
    Table table;
    Values<B> gradient;
    ConstValues<B> tokens;
    ConstValues<B> dy;
    Range rows;
    Index features;
    Index shares;  ///< A power of two.
    Index skipped;

    DLPAR_HOST_DEVICE void operator()(Cell c) const {
      for (Index row = rows.begin; row < rows.end; ++row) {
        const auto token = static_cast<Index>(tokens[row]);
        if ((token & (shares - 1)) == c.row && table.has(token) && token != skipped)
          gradient[table.offset(token, c.column)] += dy[row * features + c.column];
      }
    }
  };

 private:
  B& backend_;
  const Parameter<B>& weight_;
  Table table_;
  Index features_;
  Index without_gradient_;
};

}  // namespace detail

/// PyTorch's `Embedding`: a row of its weight for each of the network's input tokens.
struct Embedding {
  static constexpr std::string_view name = "Embedding";
  static constexpr Divisible divisible = Divisible::table_rows;

  Index vocabulary = 0;
  Index features = 0;
  double deviation = 1;  ///< Of the first weights.
  /// Its row starts at 0, and gets no gradient from here. It hides nothing from later layers.
  std::optional<Index> padding_idx = std::nullopt;

  static constexpr TokenUse token_use() { return TokenUse::each_alone; }
  constexpr Index integer_inputs() const { return vocabulary; }

  constexpr Shape output_shape(const Shape& input) const {
    if (input.rank() != 1) throw ShapeError("it needs a row of tokens");
    if (vocabulary < 1 || features < 1)
      throw ShapeError("vocabulary and features must be positive");
    if (!(deviation >= 0)) throw ShapeError("deviation must not be negative");
    if (padding_idx && (*padding_idx < 0 || *padding_idx >= vocabulary))
      throw ShapeError("padding_idx must be a token of the vocabulary");
    return {input[0], features};
  }

  constexpr std::vector<ParameterSpec> parameters(const Shape& /*input*/) const {
    return {{.name = "weight",
             .shape = {vocabulary, features},
             .variance = deviation * deviation,
             .zero_row = padding_idx.value_or(-1)}};
  }

  std::string training_settings() const {
    return padding_idx ? detail::list_settings({{"padding_idx", *padding_idx}}) : "";
  }

  void list_fields(detail::FieldsOf<Embedding> field) {
    field("vocabulary", vocabulary)("features", features)("padding_idx", padding_idx);
  }

  template <Backend B>
  std::unique_ptr<Stage<B>> make_stage(const StageSetup<B>& setup) const {
    return std::make_unique<detail::EmbeddingStage<B>>(setup, features, padding_idx.value_or(-1));
  }
};

/// A `Linear` whose weight is that of an earlier `Embedding`.
struct TiedLinear {
  static constexpr std::string_view name = "TiedLinear";
  static constexpr Divisible divisible = Divisible::outputs;
  static constexpr detail::FusionOf<TiedLinear> fusion{detail::Fusion::product};

  Index features = 0;
  /// Such as "embed.weight": its name in the network, or in a block that has both layers.
  detail::OwnedName weight = "";
  bool bias = false;

  static constexpr TokenUse token_use() { return TokenUse::each_alone; }
  constexpr std::string_view tied_weight() const { return weight; }
  constexpr Shape output_shape(const Shape& input) const { return untied().output_shape(input); }
  constexpr Index flops(const Shape& input) const { return untied().flops(input); }

  constexpr std::vector<ParameterSpec> parameters(const Shape& input) const {
    std::vector<ParameterSpec> specs = untied().parameters(input);
    specs[0].is_tied = true;
    return specs;
  }

  std::string settings() const { return detail::text("weight=", tied_weight()); }

  void list_fields(detail::FieldsOf<TiedLinear> field) {
    std::string table(tied_weight());
    field("features", features)("weight", table)("bias", bias);
    weight = table;
  }

  template <Backend B>
  std::unique_ptr<Stage<B>> make_stage(const StageSetup<B>& setup) const {
    return untied().make_stage(setup);
  }

 private:
  constexpr Linear untied() const { return {features, bias, Init::transformer_normal}; }
};

}  // namespace dlpar
