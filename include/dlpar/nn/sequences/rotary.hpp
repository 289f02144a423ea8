// Rotary positions (Su et al., 2021). In a head of size d, features i and i + d/2 are a pair, which
// is turned by the token's position times the pair's frequency.
#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <numbers>
#include <span>
#include <string>
#include <string_view>

#include <dlpar/core/settings.hpp>
#include <dlpar/graph/layer.hpp>
#include <dlpar/graph/row_stage.hpp>

namespace dlpar {

struct Rotary {
  double base = 10000;  ///< Pair i has the frequency base^(-2i/d).
  double factor = 1;    ///< Slows the frequencies, for a longer context.
  /// If positive, as in Llama 3.1: a pair that turns `high_turns` times or more in this context is
  /// not slowed, and one that turns `low_turns` times or less is slowed in full.
  Index original_context = 0;
  double low_turns = 1;
  double high_turns = 4;

  constexpr bool operator==(const Rotary&) const = default;
};

namespace detail {

/// In `float` even for `double`, since published weights were trained with those angles.
inline float frequency_of(const Rotary& rotary, Index pair, Index head_size) {
  const float exponent = static_cast<float>(2 * pair) / static_cast<float>(head_size);
  const double plain = 1 / static_cast<float>(std::pow(rotary.base, exponent));
  const double turns =
      static_cast<double>(rotary.original_context) * plain / (2 * std::numbers::pi);
  const double kept =
      rotary.original_context == 0
          ? 0
          : std::clamp((turns - rotary.low_turns) / (rotary.high_turns - rotary.low_turns), 0.0,
                       1.0);
  return static_cast<float>(std::lerp(plain / rotary.factor, plain, kept));
}

template <Backend B>
class RotationStage final : public RowStage<B> {
  using T = typename B::Scalar;
  using RowStage<B>::backend_, RowStage<B>::pixels_, RowStage<B>::part;

 public:
  RotationStage(const StageSetup<B>& setup, const Rotary& rotary, Index head_size)
      : RowStage<B>(setup), rotary_(rotary), pairs_(head_size / 2) {}

  Needs prepare(const Workload& /*workload*/) override {
    return {.reads_input = false, .reads_output = false};
  }

  /// A matrix is a token, a row a head, and a column a pair.
  struct Turn {
    ConstValues<B> table;
    ConstValues<B> from;
    Values<B> to;
    Index pairs;
    Index first_position;
    Index tokens;
    T way;

    DLPAR_HOST_DEVICE void operator()(Cell c) const {
      const Index angle = (first_position + c.matrix) % tokens * 2 * pairs + c.column;
      const T cosine = table[angle];
      const T sine = way * table[angle + pairs];
      const Index first = 2 * c.index - c.column;
      const T u = from[first];
      const T v = from[first + pairs];
      to[first] = u * cosine - v * sine;
      to[first + pairs] = v * cosine + u * sine;
    }
  };

 private:
  /// Only now, when a context that is too long has been refused.
  void begin_forward(const Pass<B>& /*pass*/) override {
    if (table_.size() > 0) return;
    table_ = backend_.template allocate<T>(pixels_ * 2 * pairs_);
    backend_.write(table_.span(), [&](std::span<T> table) {
      for (Index pair = 0; pair < pairs_; ++pair) {
        const float frequency = frequency_of(rotary_, pair, 2 * pairs_);
        for (Index position = 0; position < pixels_; ++position) {
          const double angle = static_cast<float>(position) * frequency;
          table[2 * position * pairs_ + pair] = static_cast<T>(std::cos(angle));
          table[(2 * position + 1) * pairs_ + pair] = static_cast<T>(std::sin(angle));
        }
      }
    });
  }

  void forward_rows(const Pass<B>& pass, Range rows) override {
    turn(pass, pass.input, pass.output, rows, 1);
  }

  void backward_rows(const Pass<B>& pass, Range rows) override {
    if (!pass.input_gradient.empty())
      turn(pass, pass.output_gradient, pass.input_gradient, rows, -1);
  }

  void turn(const Pass<B>& pass, ConstValues<B> from, Values<B> to, Range rows, T way) const {
    backend_.for_each_cell({rows.size(), this->width_ / (2 * pairs_), pairs_},
                           Turn{table_.span(), part(from, rows), part(to, rows), pairs_,
                                pass.workload.rows_before + rows.begin, pixels_, way});
  }

  Rotary rotary_;
  Index pairs_;
  typename B::template Array<T> table_;  // [position][cosines, sines][pair]
};

/// Of queries or keys.
struct Rotation {
  static constexpr std::string_view name = "Rotary";
  static constexpr Divisible divisible = Divisible::heads;
  static constexpr FusionOf<Rotation> fusion{Fusion::rows};

  Rotary rotary;
  Index head_size;
  Index groups;

  constexpr Index head_groups() const { return groups; }
  static constexpr Index flops(const Shape& input) { return 3 * input.elements(); }

  constexpr Shape output_shape(const Shape& input) const {
    if (!is_sequence(input) || head_size < 1 || groups < 1 || input[1] % head_size != 0 ||
        input[1] / head_size % groups != 0)
      throw ShapeError("it needs a sequence whose features are whole groups of heads");
    if (head_size % 2 != 0) throw ShapeError("rotary positions need heads of an even size");
    if (!(rotary.base > 0 && rotary.factor > 0))
      throw ShapeError("base and factor must be positive");
    if (rotary.original_context < 0 || !(rotary.low_turns < rotary.high_turns))
      throw ShapeError(
          "original_context must not be negative, and low_turns must be below high_turns");
    return input;
  }

  std::string settings() const {
    return list_settings({{"head_size", head_size},
                          {"base", rotary.base},
                          {"factor", rotary.factor},
                          {"original_context", rotary.original_context},
                          {"low_turns", rotary.low_turns},
                          {"high_turns", rotary.high_turns}});
  }

  void list_fields(FieldsOf<Rotation> field) {
    field("head_size", head_size)("groups", groups)("base", rotary.base)("factor", rotary.factor)(
        "original_context", rotary.original_context)("low_turns", rotary.low_turns)(
        "high_turns", rotary.high_turns);
  }

  template <Backend B>
  std::unique_ptr<Stage<B>> make_stage(const StageSetup<B>& setup) const {
    return std::make_unique<RotationStage<B>>(setup, rotary, head_size);
  }
};

}  // namespace detail
}  // namespace dlpar
