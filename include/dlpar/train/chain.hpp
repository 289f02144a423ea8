// A worker's stages and the buffers between them.
//
// In the arena's time, stage i of n runs forward at i and backward at 2 n - i. The stages from the
// handover on go through their part of that time once in every turn.
#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include <dlpar/nn/stage.hpp>
#include <dlpar/train/arena.hpp>
#include <dlpar/train/share.hpp>

namespace dlpar::detail {

template <Backend B>
struct LoweredStage {
  Share output;
  std::unique_ptr<Stage<B>> stage;
  Index layer = -1;  ///< The first of the layers that it computes, if any.
  std::vector<Parameter<B>> parameters = {};
};

template <Backend B>
struct Lowered {
  Share input = {};
  std::vector<LoweredStage<B>> stages = {};
  std::optional<Index> handover = std::nullopt;
  Index before_loss = 0;  ///< Any further stages only gather split outputs for `predict`.
};

template <Backend B>
class Chain {
 public:
  using Places = typename B::template Span<const Index>;

  explicit Chain(Lowered<B> lowered)
      : lowered_(std::move(lowered)), slots_(size()), between_(size() + 1) {
    // Nothing before the first parameter needs a gradient.
    while (first_trained_ < size() && lowered_.stages[first_trained_].parameters.empty())
      ++first_trained_;
  }

  Index size() const { return std::ssize(lowered_.stages); }
  std::optional<Index> handover() const { return lowered_.handover; }
  Index before_loss() const { return lowered_.before_loss; }
  Index first_trained() const { return first_trained_; }
  Index layer(Index stage) const { return lowered_.stages[stage].layer; }
  Index backward_at(Index stage) const { return 2 * size() - stage; }

  Index stage_of(Index layer) const {
    Index stage = 0;
    while (stage < size() && lowered_.stages[stage].layer != layer) ++stage;
    return stage;
  }

  // Activation i lies between stages i - 1 and i.
  const Share& share(Index i) const {
    return i == 0 ? lowered_.input : lowered_.stages[i - 1].output;
  }
  Values<B> activation(Index i) const { return between_[i].values.first(between_[i].size); }
  /// Empty if nothing needs it.
  Values<B> gradient(Index i) const {
    return between_[i].gradient.empty() ? Values<B>{}
                                        : between_[i].gradient.first(between_[i].size);
  }

  void prepare_input(Index batch) { resize(0, batch); }

  /// Readies `stages` for a `batch` of all partners.
  void prepare(Range stages, Mode mode, Index batch) {
    for (Index i = stages.begin; i < stages.end; ++i) {
      Slot& slot = slots_[i];
      const Workload workload{mode, batch, share(i + 1).samples(batch).size()};
      // The handover also depends on the round.
      if (slot.workload != workload || i == handover())
        slot.needs = lowered_.stages[i].stage->prepare(workload);
      slot.workload = workload;
      slot.most = {std::max(slot.most.saved, slot.needs.saved),
                   std::max(slot.most.forward_scratch, slot.needs.forward_scratch),
                   std::max(slot.most.backward_scratch, slot.needs.backward_scratch),
                   slot.most.reads_input || slot.needs.reads_input,
                   slot.most.reads_output || slot.needs.reads_output};
      resize(i + 1, batch);
    }
  }

  void forget_needs() {
    for (Slot& slot : slots_) slot.most = {.reads_input = false, .reads_output = false};
    for (Between& between : between_) between.most = 0;
  }

  /// Enough for everything that has been prepared since `forget_needs`.
  void request_memory(Arena<B>& arena, Mode mode) {
    const bool training = mode == Mode::training;
    const auto runs_backward = [&](Index i) { return training && i >= first_trained_; };
    const auto comes_again = [&](Index i) {
      return runs_backward(i) || (training && i == handover());
    };
    for (Index i = 0; i < size(); ++i) {
      Slot& slot = slots_[i];
      const Index later = comes_again(i) ? backward_at(i) : i;
      arena.request(slot.forward_scratch, slot.most.forward_scratch, {i, i + 1});
      arena.request(slot.saved, slot.most.saved, {i, later + 1});
      arena.request(slot.backward_scratch, runs_backward(i) ? slot.most.backward_scratch : 0,
                    {later, later + 1});
    }
    for (Index i = 0; i <= size(); ++i) {
      Between& between = between_[i];
      Index last_read = i;
      if (i < size() && comes_again(i) && slots_[i].most.reads_input) last_read = backward_at(i);
      if (runs_backward(i - 1) && slots_[i - 1].most.reads_output) last_read = backward_at(i - 1);
      // The loss writes its gradient while it reads its input.
      const Index first_written = i == before_loss() ? i : backward_at(i);
      arena.request(between.values, between.most, {i - 1, last_read + 1});
      arena.request(between.gradient, runs_backward(i - 1) ? between.most : 0,
                    {first_written, backward_at(i - 1) + 1});
    }
  }

  /// `places` are those of the batch that the stage was prepared for.
  void forward(Index i, Places places, Random random) {
    Pass<B> pass = pass_of(i, places, random);
    pass.scratch = slots_[i].forward_scratch.first(slots_[i].needs.forward_scratch);
    lowered_.stages[i].stage->forward(pass);
  }

  void backward(Index i, Places places, Random random) {
    Pass<B> pass = pass_of(i, places, random);
    pass.scratch = slots_[i].backward_scratch.first(slots_[i].needs.backward_scratch);
    pass.output_gradient = gradient(i + 1);
    pass.input_gradient = gradient(i);
    lowered_.stages[i].stage->backward(pass);
  }

 private:
  struct Slot {
    std::optional<Workload> workload;
    Needs needs;
    Needs most;
    Values<B> saved;
    Values<B> forward_scratch;
    Values<B> backward_scratch;
  };

  struct Between {
    Index size = 0;
    Index most = 0;
    Values<B> values;
    Values<B> gradient;
  };

  void resize(Index i, Index batch) {
    between_[i].size = share(i).block(batch).size();
    between_[i].most = std::max(between_[i].most, between_[i].size);
  }

  Pass<B> pass_of(Index i, Places places, Random random) const {
    const Slot& slot = slots_[i];
    const Range own = share(i + 1).samples(slot.workload->batch);
    return {{.samples = own.size(),
             .input = activation(i),
             .output = activation(i + 1),
             .saved = slot.saved.first(slot.needs.saved)},
            *slot.workload,
            places.subspan(own.begin, own.size()),
            random.fork(layer(i))};
  }

  Lowered<B> lowered_;
  std::vector<Slot> slots_;
  std::vector<Between> between_;
  Index first_trained_ = 0;
};

}  // namespace dlpar::detail
