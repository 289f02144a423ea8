// A stage that can work on any run of rows, so that fused layers can take turns on rows that are in
// cache. A row is a pixel of an image, a token of a sequence, or else a whole sample.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <type_traits>

#include <dlpar/graph/stage.hpp>

namespace dlpar::detail {

/// Sums over rows are taken for each block of this many, and then over the blocks. Runs start at a
/// multiple of it, so how they are cut does not change a bit of the result.
inline constexpr Index block_rows = 64;

/// Cuts rows into matrices that begin at multiples of `height`, and calls `task(rows, stack)` for
/// each of up to three stacks of equal ones.
inline void for_each_stack(Range rows, Index height, Index columns,
                           FunctionRef<void(Range, const Stack&)> task) {
  const Index first_whole = std::min(round_up(rows.begin, height), rows.end);
  const Index end_of_whole = std::max(rows.end / height * height, first_whole);
  for (const Range run : {Range{rows.begin, first_whole}, Range{first_whole, end_of_whole},
                          Range{end_of_whole, rows.end}}) {
    if (!run.empty())
      task(run, {ceil_div(run.size(), height), std::min(run.size(), height), columns});
  }
}

/// Whole samples, or a part of one.
struct SampleRun {
  Range rows;
  Stack stack;
  Index sample;  ///< The first, among those of the pass.
  Index row;     ///< The first, within that.
};

/// In the order in which they are taken. Runs of rows come in order too.
enum class RowStep : std::uint8_t {
  survey_input,
  begin_forward,
  forward,
  survey_gradient,
  begin_backward,
  backward,
  end_backward
};

/// Its output may be its input's memory, unless it needs one of them again, and likewise its two
/// gradients. If it `surveys`, it is shown all rows of a pass before it must finish any.
template <Backend B>
class RowStage : public Stage<B> {
 public:
  void forward(const Pass<B>& pass) final {
    for (const RowStep step : {RowStep::survey_input, RowStep::begin_forward, RowStep::forward})
      take(step, pass, {0, rows_of(pass.workload)});
  }

  void backward(const Pass<B>& pass) final {
    for (const RowStep step : {RowStep::survey_gradient, RowStep::begin_backward, RowStep::backward,
                               RowStep::end_backward})
      take(step, pass, {0, rows_of(pass.workload)});
  }

  void take(RowStep step, const Pass<B>& pass, Range rows) {
    switch (step) {
      case RowStep::survey_input:
        return survey_input(pass, rows);
      case RowStep::begin_forward:
        return begin_forward(pass);
      case RowStep::forward:
        return forward_rows(pass, rows);
      case RowStep::survey_gradient:
        return survey_gradient(pass, rows);
      case RowStep::begin_backward:
        return begin_backward(pass);
      case RowStep::backward:
        return backward_rows(pass, rows);
      case RowStep::end_backward:
        return end_backward(pass);
    }
  }

 protected:
  explicit RowStage(const StageSetup<B>& setup)
      : backend_(setup.backend),
        pixels_(rows_in(setup.input)),
        width_(setup.outputs.size() * (setup.input.elements() / features_of(setup.input)) /
               pixels_) {}

  virtual void survey_input(const Pass<B>& /*pass*/, Range /*rows*/) {}
  virtual void begin_forward(const Pass<B>& /*pass*/) {}
  virtual void forward_rows(const Pass<B>& pass, Range rows) = 0;
  virtual void survey_gradient(const Pass<B>& /*pass*/, Range /*rows*/) {}
  virtual void begin_backward(const Pass<B>& /*pass*/) {}
  virtual void backward_rows(const Pass<B>& pass, Range rows) = 0;
  virtual void end_backward(const Pass<B>& /*pass*/) {}

  Index rows_of(const Workload& workload) const { return workload.rows(pixels_); }

  void for_each_run(const Pass<B>& pass, Range rows,
                    FunctionRef<void(const SampleRun&)> task) const {
    const Index before = pass.workload.rows_before;
    for_each_stack({rows.begin + before, rows.end + before}, pixels_, width_,
                   [&](Range run, const Stack& stack) {
                     task({{run.begin - before, run.end - before},
                           stack,
                           run.begin / pixels_,
                           run.begin % pixels_});
                   });
  }

  /// An absent buffer stays absent.
  template <class Span>
  Span part(const Span& all, Range rows) const {
    return all.empty() ? all : all.subspan(rows.begin * width_, rows.size() * width_);
  }

  /// Unless `to` is absent, or is the same memory.
  void copy(ConstValues<B> from, Values<B> to, Range rows) const {
    if (to.empty() || to.data() == from.data()) return;
    backend_.copy_rows(1, rows.size() * width_, part(from, rows), 0, part(to, rows), 0);
  }

  B& backend_;
  Index pixels_;  ///< The rows of a sample.
  Index width_;   ///< Of a row, on this worker.
};

/// Sums the columns of `term_for(run)` over each block of `rows`, into that block's place in
/// `sums`.
template <Backend B, std::invocable<Range> TermFor>
void sum_each_block(B& backend, Range rows, Index width, Values<B> sums, const TermFor& term_for) {
  const Index each = term_width<std::invoke_result_t<TermFor, Range>> * width;
  for_each_stack(rows, block_rows, width, [&](Range run, const Stack& stack) {
    backend.sum_columns(stack, term_for(run),
                        sums.subspan(run.begin / block_rows * each, stack.matrices * each));
  });
}

/// Adds up one part of what that has left for each block, as a parameter's gradient.
template <Backend B>
struct SumOfBlocks {
  ConstValues<B> sums;
  Index first;
  Index stride;

  DLPAR_HOST_DEVICE std::array<typename B::Scalar, 1> operator()(Cell c) const {
    return {sums[first + c.row * stride + c.column]};
  }

  static void into(B& backend, Values<B> gradient, ConstValues<B> all, Index part, Index parts) {
    const Index width = std::ssize(gradient);
    if (width == 0) return;
    backend.sum_columns({1, std::ssize(all) / (parts * width), width},
                        SumOfBlocks{all, part * width, parts * width}, gradient);
  }
};

}  // namespace dlpar::detail
