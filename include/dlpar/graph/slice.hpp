#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <string>

#include <dlpar/core/settings.hpp>
#include <dlpar/graph/layer.hpp>
#include <dlpar/graph/stage.hpp>

namespace dlpar {
namespace detail {

/// Takes some columns of a matrix.
template <Backend B>
class SliceStage final : public Stage<B> {
 public:
  SliceStage(const StageSetup<B>& setup, Index width, Range columns)
      : backend_(setup.backend),
        rows_(setup.input.elements() / width),
        width_(width),
        columns_(columns) {}

  Needs prepare(const Workload& /*workload*/) override {
    return {.reads_input = false, .reads_output = false};
  }

  void forward(const Pass<B>& pass) override {
    if (pass.samples == 0) return;
    backend_.copy_rows(pass.samples * rows_, columns_.size(), pass.input.subspan(columns_.begin),
                       width_, pass.output, columns_.size());
  }

  void backward(const Pass<B>& pass) override {
    if (pass.samples == 0) return;
    zero(backend_, pass.input_gradient);
    backend_.copy_rows(pass.samples * rows_, columns_.size(), pass.output_gradient, columns_.size(),
                       pass.input_gradient.subspan(columns_.begin), width_);
  }

 private:
  B& backend_;
  Index rows_;  // of a sample
  Index width_;
  Range columns_;
};

}  // namespace detail

/// `x[begin:end]` along one axis of a sample. As in Python, negative numbers count from the end.
struct Slice {
  static constexpr std::string_view name = "Slice";

  Index begin = 0;
  std::optional<Index> end = std::nullopt;
  Index axis = 0;

  constexpr Shape output_shape(const Shape& input) const {
    return input.with(axis_of(input), range_of(input).size());
  }

  std::string settings() const {
    const std::string words = detail::list_settings({{"axis", axis}, {"begin", begin}});
    return end ? detail::joined(words, detail::list_settings({{"end", *end}})) : words;
  }

  template <Backend B>
  std::unique_ptr<Stage<B>> make_stage(const StageSetup<B>& setup) const {
    const Shape& input = setup.input;
    const int own = axis_of(input);
    Index stride = input.rank() == 3 && own > 0 ? input[0] : 1;  // Channels come last.
    for (int later = own + 1; later < input.rank() && (own > 0 || input.rank() != 3); ++later)
      stride *= input[later];
    const Range range = range_of(input);
    return std::make_unique<detail::SliceStage<B>>(setup, input[own] * stride,
                                                   Range{range.begin * stride, range.end * stride});
  }

  // For the library.

  void list_fields(detail::FieldsOf<Slice> field) {
    field("begin", begin)("end", end)("axis", axis);
  }

  constexpr int axis_of(const Shape& input) const {
    if (axis < -input.rank() || axis >= input.rank()) throw ShapeError("there is no such axis");
    return static_cast<int>(axis < 0 ? axis + input.rank() : axis);
  }

  constexpr Range range_of(const Shape& input) const {
    const Index size = input[axis_of(input)];
    const auto place = [&](Index i) { return std::clamp<Index>(i < 0 ? i + size : i, 0, size); };
    const Range range{place(begin), place(end.value_or(size))};
    if (range.begin >= range.end) throw ShapeError("nothing lies between begin and end");
    return range;
  }
};

}  // namespace dlpar
