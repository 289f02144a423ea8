// From a sequence to a flat sample, for a classifier.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <dlpar/graph/stage.hpp>
#include <dlpar/nn/sequences/padding.hpp>

namespace dlpar {
namespace detail {

enum class TokenChoice : std::uint8_t { first, last, mean };

/// Each is a weighted sum of the tokens.
template <Backend B>
class TokenPoolStage final : public Stage<B> {
  using T = typename B::Scalar;

 public:
  TokenPoolStage(const StageSetup<B>& setup, TokenChoice choice, Index padding_token)
      : backend_(setup.backend),
        tokens_(setup.input[0]),
        width_(setup.input[1]),
        choice_(choice),
        padding_(static_cast<T>(padding_token)) {}

  Needs prepare(const Workload& workload) override {
    return {.saved = workload.samples * tokens_,
            .reads_input = false,
            .reads_output = false,
            .reads_other_inputs = false};
  }

  void forward(const Pass<B>& pass) override {
    backend_.for_each(pass.samples,
                      Weigh{pass.other_inputs[0], pass.saved, tokens_, choice_, padding_});
    backend_.sum_columns({pass.samples, tokens_, width_}, Term{{pass.saved, tokens_}, pass.input},
                         pass.output);
  }

  void backward(const Pass<B>& pass) override {
    backend_.for_each_cell(
        {pass.samples, tokens_, width_},
        Backward{{pass.saved, tokens_}, {pass.output_gradient, width_}, pass.input_gradient});
  }

  struct Weigh {
    ConstValues<B> tokens;
    Values<B> weights;
    Index length;
    TokenChoice choice;
    T padding;

    DLPAR_HOST_DEVICE bool is_live(Index i) const { return tokens.empty() || tokens[i] != padding; }

    DLPAR_HOST_DEVICE void operator()(Index sample) const {
      Index count = 0;
      for (Index i = sample * length; i < (sample + 1) * length; ++i) count += is_live(i) ? 1 : 0;
      const Index chosen = choice == TokenChoice::first ? 1 : count;
      for (Index i = sample * length, seen = 0; i < (sample + 1) * length; ++i) {
        weights[i] = 0;
        if (!is_live(i)) continue;
        weights[i] = choice == TokenChoice::mean ? 1 / static_cast<T>(count)
                     : ++seen == chosen          ? T{1}
                                                 : T{};
      }
    }
  };

  struct Term {
    Entry<ConstValues<B>> weights;
    ConstValues<B> x;

    DLPAR_HOST_DEVICE std::array<T, 1> operator()(Cell c) const {
      return {weights(c.matrix, c.row) * x[c.index]};
    }
  };

  struct Backward {
    Entry<ConstValues<B>> weights;
    Entry<ConstValues<B>> dy;
    Values<B> dx;

    DLPAR_HOST_DEVICE void operator()(Cell c) const {
      dx[c.index] = weights(c.matrix, c.row) * dy(c.matrix, c.column);
    }
  };

 private:
  B& backend_;
  Index tokens_;
  Index width_;
  TokenChoice choice_;
  T padding_;
};

struct TokenPool {
  static constexpr std::string_view name = "TokenPool";
  static constexpr std::array<const char*, 3> words{"first", "last", "mean"};

  TokenChoice choice;
  std::optional<Index> padding_token;

  static constexpr Shape output_shape(const Shape& input) {
    require_sequence(input);
    return {input[1]};
  }

  std::string settings() const {
    return with_padding(words.at(static_cast<int>(choice)), padding_token);
  }

  void list_fields(FieldsOf<TokenPool> field) {
    std::string word = words.at(static_cast<int>(choice));
    field("token", word)("padding_token", padding_token);
    const auto* const found = std::find(words.begin(), words.end(), word);
    if (found == words.end()) throw ShapeError("its token must be first, last or mean");
    choice = static_cast<TokenChoice>(found - words.begin());
  }

  template <Backend B>
  std::unique_ptr<Stage<B>> make_stage(const StageSetup<B>& setup) const {
    return std::make_unique<TokenPoolStage<B>>(setup, choice, padding_token.value_or(-1));
  }
};

template <TokenChoice Choice>
struct PoolTokens {
  /// These do not count. A sample that has no others gives zeros.
  std::optional<Index> padding_token = std::nullopt;

  template <class W>
  constexpr Node wire(const W& w, const Node& input) const {
    return add_with_padding(w, TokenPool{Choice, padding_token}, input);
  }
};

}  // namespace detail

using FirstToken = detail::PoolTokens<detail::TokenChoice::first>;
using LastToken = detail::PoolTokens<detail::TokenChoice::last>;
using MeanOverTokens = detail::PoolTokens<detail::TokenChoice::mean>;

}  // namespace dlpar
