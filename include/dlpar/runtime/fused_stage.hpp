// Runs fused layers as one. They take turns on a few rows at a time, in place where they can, so a
// value goes to memory only if the backward pass needs it, or a survey must see all of it first.
#pragma once

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include <dlpar/graph/any_stage.hpp>

namespace dlpar::detail {

class FusedStage final : public AnyStage {
 public:
  /// All but the first have a `RowStage`, whose output has the shape of its input.
  struct Member {
    std::unique_ptr<AnyStage> stage;
    Index layer;
    Range parameters;  ///< Among those of all members.
    bool works_on_rows;
    bool joins;            ///< Whether it has the other inputs.
    bool passes_gradient;  ///< Whether its input needs one.
    bool runs_backward;

    Needs needs = {};
    Range saved = {};
    Range kept_output = {};  ///< In what is saved. If empty, the next member overwrites it.
    AnyPass pass = {};
  };

  /// `rows` and `width` are those of one sample's output on this worker.
  FusedStage(std::vector<Member> members, Index rows, Index width, Index elements_at_once,
             bool is_narrow)
      : members_(std::move(members)),
        rows_of_sample_(rows),
        width_(width),
        in_scalar_(is_narrow ? 2 : 1),
        rows_at_once_(
            std::max(elements_at_once / block_rows / std::max<Index>(width, 1), Index{1}) *
            block_rows) {}

  Needs prepare(const Workload& workload) override {
    const bool trains = workload.mode == Mode::training;
    for (Member& member : members_) member.needs = member.stage->prepare(workload);
    const Member& first = members_.front();
    Needs all{.reads_input = first.needs.reads_input && first.runs_backward,
              .reads_output = members_.back().needs.reads_output,
              .reads_other_inputs = false,
              .can_accumulate = first.needs.can_accumulate};
    for (Index i = 0; i < size(); ++i) {
      Member& member = members_[i];
      if (saves_activations(member)) member.saved = claim(all.saved, member.needs.saved);
      const bool is_kept = trains && i + 1 < size() &&
                           ((member.runs_backward && member.needs.reads_output) ||
                            (members_[i + 1].runs_backward && members_[i + 1].needs.reads_input));
      member.kept_output = claim(
          all.saved, is_kept ? ceil_div(workload.rows(rows_of_sample_) * width_, in_scalar_) : 0);
      all.reads_other_inputs =
          all.reads_other_inputs || (member.joins && member.needs.reads_other_inputs);
      claim(all.forward_scratch, member.needs.forward_scratch);
      claim(all.backward_scratch, member.needs.backward_scratch);
    }
    all.saved_activations = all.saved;
    for (Member& member : members_) {
      if (!saves_activations(member)) member.saved = claim(all.saved, member.needs.saved);
    }
    return all;
  }

  void forward(const AnyPass& pass) override {
    deal(pass, false);
    Member& first = members_.front();
    // Each sweep takes some members through all rows, and shows the result to the next.
    Range sweep{first.works_on_rows ? 0 : 1, 0};
    const auto on_rows = [&](Index rows) {
      advance(rows < rows_ ? rows / block_rows * block_rows : rows_, [&](Range run) {
        for (Index i = sweep.begin; i < sweep.end; ++i) take_step(i, RowStep::forward, run);
        if (sweep.end < size()) take_step(sweep.end, RowStep::survey_input, run);
      });
    };
    for (Index from = sweep.begin, number = 0; from <= size(); from = sweep.end + 1, ++number) {
      for (sweep.end = from; sweep.end < size() && !members_[sweep.end].needs.surveys;) ++sweep.end;
      for (Index i = sweep.begin; i < sweep.end; ++i) take_step(i, RowStep::begin_forward);
      done_ = 0;
      if (number == 0 && !first.works_on_rows) {
        first.pass.on_rows = on_rows;
        first.stage->forward(first.pass);
      }
      on_rows(rows_);
      sweep.begin = sweep.end;
    }
  }

  void backward(const AnyPass& pass) override {
    deal(pass, true);
    Member& first = members_.front();
    Index lowest = first.works_on_rows ? 0 : 1;
    while (lowest < size() && !members_[lowest].runs_backward) ++lowest;
    Range sweep{size(), size()};
    const auto on_rows = [&](Index rows) {
      advance(std::min(round_up(rows, block_rows), rows_), [&](Range run) {
        for (Index i = sweep.end - 1; i >= sweep.begin; --i) take_step(i, RowStep::backward, run);
        if (sweep.begin > lowest) take_step(sweep.begin - 1, RowStep::survey_gradient, run);
      });
    };
    for (;; sweep.end = sweep.begin--) {
      while (sweep.begin > lowest && !members_[sweep.begin - 1].needs.surveys) --sweep.begin;
      for (Index i = sweep.end - 1; i >= sweep.begin; --i) take_step(i, RowStep::begin_backward);
      done_ = 0;
      if (sweep.begin == lowest) break;
      on_rows(rows_);
    }
    // The last sweep runs just ahead of the first member.
    if (!first.works_on_rows && first.runs_backward) {
      if (!first.needs.asks_for_rows) on_rows(rows_);
      first.pass.on_rows = on_rows;
      first.stage->backward(first.pass);
    }
    on_rows(rows_);
    for (Index i = lowest; i < size(); ++i) take_step(i, RowStep::end_backward);
  }

  void direct_gradient(Index parameter, const GradientPlace& place) override {
    const Member& member = owner_of(parameter);
    member.stage->direct_gradient(parameter - member.parameters.begin, place);
  }

  void direct_weights(Index parameter, const Buffer& weights) override {
    const Member& member = owner_of(parameter);
    member.stage->direct_weights(parameter - member.parameters.begin, weights);
  }

 private:
  Index size() const { return std::ssize(members_); }

  const Member& owner_of(Index parameter) const {
    return *std::find_if(members_.begin(), members_.end(),
                         [&](const Member& member) { return parameter < member.parameters.end; });
  }

  static bool saves_activations(const Member& member) {
    return member.needs.saved_activations == member.needs.saved;
  }

  /// The next `count` elements of a buffer, from the start of a cache line.
  static Range claim(Index& used, Index count) {
    const Index begin = std::exchange(used, used + round_up(count, 16));
    return {begin, begin + count};
  }

  /// Gives each member its part of the pass.
  void deal(const AnyPass& pass, bool is_backward) {
    rows_ = pass.workload.rows(rows_of_sample_);
    Buffer output = pass.output;
    for (Index i = size() - 1; i >= 0; --i) {
      Member& member = members_[i];

      if (!member.kept_output.empty()) output = pass.saved[member.kept_output];
      if (i + 1 < size()) members_[i + 1].pass.inputs[0] = output;
      const Buffer none = pass.output[{}];
      member.pass = pass;
      member.pass.random = pass.random.fork(member.layer);
      member.pass.output = output;
      member.pass.saved = pass.saved[member.saved];

      if (!member.joins) member.pass.inputs[1] = member.pass.input_gradients[1] = none;
      if (i == 0) continue;
      member.pass.input_gradients[0] = member.passes_gradient ? pass.output_gradient : none;
      member.pass.accumulates = false;
    }
    // The product's comes first, where it is as well aligned as its libraries like.
    Index used = 0;
    for (Member& member : members_)
      member.pass.scratch = pass.scratch[claim(
          used, is_backward ? member.needs.backward_scratch : member.needs.forward_scratch)];
  }

  void take_step(Index i, RowStep step, Range rows = {}) {
    members_[i].stage->take(step, members_[i].pass, rows);
  }

  void advance(Index end, FunctionRef<void(Range)> task) {
    for (; done_ < end; done_ = std::min(done_ + rows_at_once_, end))
      task(piece(done_, rows_at_once_, end));
  }

  std::vector<Member> members_;
  Index rows_of_sample_;
  Index width_;
  Index in_scalar_;  // elements of a value
  Index rows_at_once_;
  Index rows_ = 0;  // of this pass
  Index done_ = 0;  // by this sweep
};

}  // namespace dlpar::detail
