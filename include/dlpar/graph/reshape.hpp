// Layers that only move the elements of a sample.
#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <dlpar/core/settings.hpp>
#include <dlpar/graph/layer.hpp>
#include <dlpar/graph/stage.hpp>

namespace dlpar {
namespace detail {

/// Each sample as a matrix, which is to be transposed.
struct Transposition {
  Index rows;
  Index columns;

  /// From how it is stored to PyTorch's order.
  static constexpr Transposition of(const Shape& sample) {
    const Index channels = sample.rank() == 3 ? sample[0] : 1;
    return {sample.elements() / channels, channels};
  }
  constexpr Transposition inverse() const { return {columns, rows}; }
  constexpr bool moves() const { return rows > 1 && columns > 1; }
};

template <Backend B>
class TransposeStage final : public Stage<B> {
 public:
  TransposeStage(B& backend, Transposition first, Transposition second = {1, 1})
      : backend_(backend), first_(first), second_(second) {
    if (!first_.moves() && second_.moves()) std::swap(first_, second_);
  }

  Needs prepare(const Workload& workload) override {
    const Index between = second_.moves() ? workload.samples * first_.rows * first_.columns : 0;
    return {0, between, between, false, false};
  }

  void forward(const Pass<B>& pass) override {
    apply(first_, pass, pass.input, second_.moves() ? pass.scratch : pass.output);
    if (second_.moves()) apply(second_, pass, pass.scratch, pass.output);
  }

  void backward(const Pass<B>& pass) override {
    if (second_.moves()) apply(second_.inverse(), pass, pass.output_gradient, pass.scratch);
    apply(first_.inverse(), pass, second_.moves() ? pass.scratch : pass.output_gradient,
          pass.input_gradient);
  }

 private:
  void apply(Transposition how, const Pass<B>& pass, ConstValues<B> from, Values<B> to) const {
    if (how.moves()) return backend_.transpose(pass.samples, how.rows, how.columns, from, to);
    const Index size = how.rows * how.columns;
    backend_.copy_rows(pass.samples, size, from, size, to, size);
  }

  B& backend_;
  Transposition first_;
  Transposition second_;
};

}  // namespace detail

/// PyTorch's `reshape` of each sample: `Reshape{64, 7, 7}`. One size may be -1, for what is left.
class Reshape {
 public:
  static constexpr std::string_view name = "Reshape";

  constexpr explicit Reshape(const Shape& shape) { set({shape.begin(), shape.end()}); }
  constexpr explicit Reshape(std::integral auto... sizes) {
    set(std::array<Index, sizeof...(sizes)>{static_cast<Index>(sizes)...});
  }

  constexpr Shape output_shape(const Shape& input) const {
    std::array<Index, Shape::max_rank> sizes = sizes_;
    const auto given = std::span(sizes).first(rank_);
    const auto open = std::find(given.begin(), given.end(), -1);
    if (open != given.end()) *open = 1;
    if (given.empty() || *std::min_element(given.begin(), given.end()) < 1)
      throw ShapeError("it needs positive sizes, of which one may be -1");
    if (open != given.end()) *open = input.elements() / Shape(given).elements();
    if (Shape(given).elements() != input.elements())
      throw ShapeError(detail::text(input.elements(), " elements cannot become ", settings()));
    return Shape(given);
  }

  std::string settings() const {
    std::string words;
    for (const Index size : std::span(sizes_).first(rank_))
      words += detail::text(words.empty() ? "" : "x", size);
    return words;
  }

  void list_fields(detail::FieldsOf<Reshape> field) {
    std::vector<Index> shape(sizes_.begin(), sizes_.begin() + rank_);
    field("shape", shape);
    set(shape);
  }

  template <Backend B>
  std::unique_ptr<Stage<B>> make_stage(const StageSetup<B>& setup) const {
    return std::make_unique<detail::TransposeStage<B>>(
        setup.backend, detail::Transposition::of(setup.input),
        detail::Transposition::of(output_shape(setup.input)).inverse());
  }

 private:
  constexpr void set(std::span<const Index> sizes) {
    if (sizes.size() > sizes_.size()) throw ShapeError("a shape has at most 8 dimensions");
    std::copy(sizes.begin(), sizes.end(), sizes_.begin());
    rank_ = std::ssize(sizes);
  }

  std::array<Index, Shape::max_rank> sizes_ = {};
  Index rank_ = 0;
};

/// Swaps two axes, as between a sequence, [tokens, features], and a signal, [channels, length].
/// Axes of size 1 between them are dropped.
struct Transpose {
  static constexpr std::string_view name = "Transpose";

  static constexpr Shape output_shape(const Shape& input) {
    if (input.rank() != 2 && (input.rank() != 3 || input[1] != 1))
      throw ShapeError("it needs two axes, or an image of one row");
    return {input[input.rank() - 1], input[0]};
  }

  static void list_fields(detail::FieldsOf<Transpose> /*field*/) {}

  template <Backend B>
  std::unique_ptr<Stage<B>> make_stage(const StageSetup<B>& setup) const {
    const Shape& input = setup.input;
    // An image already lies so.
    const Index rows = input.rank() == 2 ? input[0] : 1;
    return std::make_unique<detail::TransposeStage<B>>(
        setup.backend, detail::Transposition{rows, input.elements() / rows});
  }
};

}  // namespace dlpar
