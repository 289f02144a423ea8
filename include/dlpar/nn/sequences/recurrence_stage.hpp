// The part of a recurrent layer that must go token by token: each step multiplies the state by its
// weights. The input's product before it, and the weights' gradient after it, take all tokens at
// once.
#pragma once

#include <algorithm>
#include <span>

#include <dlpar/graph/stage.hpp>
#include <dlpar/nn/sequences/recurrent_cells.hpp>

namespace dlpar::detail {

template <Backend B, class Kind>
class RecurrenceStage final : public Stage<B> {
  using T = typename B::Scalar;
  using Layout = decltype(B::layout({}, {}, 1));

 public:
  RecurrenceStage(const StageSetup<B>& setup, bool reverse, Index padding_token)
      : backend_(setup.backend),
        parameters_(setup.parameters),
        tokens_(setup.input[0]),
        wide_(setup.input[1]),
        width_(wide_ / Kind::gates),
        reverse_(reverse),
        padding_token_(padding_token),
        step_(backend_, LinearProblem{width_, wide_}),
        step_back_(backend_, LinearProblem{wide_, width_}),
        all_steps_(backend_, LinearProblem{width_, wide_}) {}

  Needs prepare(const Workload& workload) override {
    const Index samples = workload.samples;
    const Index carried = 3 * samples * width_;
    const Index forward = step_.prepare(samples, workload.mode).forward_scratch;
    const Index backward =
        std::max(step_back_.prepare(samples, workload.mode).forward_scratch,
                 all_steps_.prepare(samples * tokens_, workload.mode).backward_scratch);
    return {.saved = samples * (saved_steps(workload) * (wide_ + 2 * width_) + tokens_),
            .forward_scratch = aligned(carried) + forward,
            .backward_scratch = aligned(carried) + aligned(transposed().size()) + backward,
            .reads_input = false,
            .reads_output = false,
            .reads_other_inputs = false};
  }

  void forward(const Pass<B>& pass) override {
    if (pass.samples == 0) return;
    const Index steps = pass.workload.rows(tokens_) / pass.samples;
    Arrays arrays = arrays_of(pass);
    if (pass.workload.continues) {
      if (remembered_.size() == 0) remembered_ = backend_.template allocate<T>(2 * width_);
      arrays.states = remembered_.span();
    }
    if (pass.workload.rows_before == 0) zero(backend_, arrays.states);
    backend_.for_each(pass.samples * steps, FindPadding{pass.other_inputs[0], arrays.is_live,
                                                        static_cast<T>(padding_token_)});
    const Weights<B> weights = weights_of<B>(parameters_);
    for (Index i = 0; i < steps; ++i) {
      const Index t = reverse_ ? steps - 1 - i : i;
      const CellState<B> cells = cells_at(pass, arrays, t);
      step_.forward({.samples = pass.samples,
                     .input = cells.state.values,
                     .output = cells.gates.values,
                     .scratch = arrays.rest},
                    weights);
      backend_.for_each_cell({1, pass.samples, width_}, typename Kind::template Forward<B>{
                                                            {cells, at(pass.input, t, steps, wide_),
                                                             at(pass.output, t, steps, width_)}});
    }
  }

  void backward(const Pass<B>& pass) override {
    const Arrays arrays = arrays_of(pass);
    const Weights<B> weights = weights_of<B>(parameters_);
    const Values<B> turned = arrays.rest.first(transposed().size());
    const Values<B> scratch = arrays.rest.subspan(aligned(transposed().size()));
    backend_.for_each_cell({1, width_, wide_},
                           Transpose{B::layout(ParameterRole::token_weight, {wide_, width_}, 1),
                                     transposed(), weights.weight, turned});
    zero(backend_, arrays.states);
    zero(backend_, arrays.through);
    for (Index i = tokens_ - 1; i >= 0 && pass.samples > 0; --i) {
      const Index t = reverse_ ? tokens_ - 1 - i : i;
      const CellState<B> cells = cells_at(pass, arrays, t);
      const auto dx =
          pass.input_gradient.empty() ? cells.gates : at(pass.input_gradient, t, tokens_, wide_);
      backend_.for_each_cell(
          {1, pass.samples, width_},
          typename Kind::template Backward<B>{
              {cells, at(ConstValues<B>(pass.output_gradient), t, tokens_, width_), dx,
               at(arrays.through, 0, 1, width_)}});
      if (i == 0) break;
      step_back_.forward({.samples = pass.samples,
                          .input = cells.gates.values,
                          .output = arrays.through,
                          .scratch = scratch},
                         {.weight = turned});
    }
    all_steps_.backward({.samples = pass.samples * tokens_,
                         .input = arrays.earlier,
                         .scratch = scratch,
                         .output_gradient = arrays.gates},
                        weights);
  }

  struct FindPadding {
    ConstValues<B> tokens;
    Values<B> is_live;
    T padding;

    DLPAR_HOST_DEVICE void operator()(Index i) const {
      is_live[i] = !tokens.empty() && tokens[i] == padding ? T{} : T{1};
    }
  };

  struct Transpose {
    Layout from_layout;
    Layout to_layout;
    ConstValues<B> from;
    Values<B> to;

    DLPAR_HOST_DEVICE void operator()(Cell c) const {
      to[to_layout.offset(c.row, c.column)] = from[from_layout.offset(c.column, c.row)];
    }
  };

 private:
  /// See `CellState`. The first four are saved, three of them as [step][sample][...], and the
  /// others are scratch.
  struct Arrays {
    Values<B> gates, extra, earlier, is_live;
    Values<B> states, through, rest;
  };

  static Index aligned(Index size) { return round_up(size, 64); }
  Layout transposed() const { return B::layout(ParameterRole::token_weight, {width_, wide_}, 1); }

  /// Without a backward pass, each step overwrites the last one's record.
  Index saved_steps(const Workload& workload) const {
    return workload.mode == Mode::training ? tokens_ : 1;
  }

  Arrays arrays_of(const Pass<B>& pass) const {
    const Index rows = pass.samples * saved_steps(pass.workload);
    const Index n = pass.samples;
    return {pass.saved.first(rows * wide_),
            pass.saved.subspan(rows * wide_, rows * width_),
            pass.saved.subspan(rows * (wide_ + width_), rows * width_),
            pass.saved.subspan(rows * (wide_ + 2 * width_)),
            pass.scratch.first(2 * n * width_),
            pass.scratch.subspan(2 * n * width_, n * width_),
            pass.scratch.subspan(aligned(3 * n * width_))};
  }

  /// Of an array that is [sample][step][size].
  template <class Span>
  StepRows<Span> at(Span values, Index t, Index steps, Index size) const {
    return {values.subspan(t * size), steps * size, width_};
  }

  CellState<B> cells_at(const Pass<B>& pass, const Arrays& arrays, Index t) const {
    const Index first = t % saved_steps(pass.workload) * pass.samples;
    const auto record = [&](Values<B> all, Index size) {
      return at(all.subspan(first * size, pass.samples * size), 0, 1, size);
    };
    return {{arrays.is_live.subspan(t), tokens_},
            record(arrays.gates, wide_),
            record(arrays.extra, width_),
            record(arrays.earlier, width_),
            at(arrays.states, 0, 1, width_),
            at(arrays.states.subspan(pass.samples * width_), 0, 1, width_)};
  }

  B& backend_;
  std::span<const Parameter<B>> parameters_;
  Index tokens_;
  Index wide_;  // all gates
  Index width_;
  bool reverse_;
  Index padding_token_;
  typename B::TokenLinear step_;
  typename B::TokenLinear step_back_;
  typename B::TokenLinear all_steps_;
  typename B::template Array<T> remembered_;  // the states of a sample that is continued
};

}  // namespace dlpar::detail
