// A worker's stages and the buffers between them.
//
// In the arena's time, stage i of n runs forward at i and backward at 2 n - i. The stages from the
// handover on go through their part of that time once in every turn.
#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <dlpar/graph/stage.hpp>
#include <dlpar/plan/shard.hpp>
#include <dlpar/train/arena.hpp>

namespace dlpar::detail {

template <Backend B>
struct LoweredStage {
  Share output;
  std::unique_ptr<Stage<B>> stage;
  Index layer = -1;  ///< The first of the layers that it computes, if any.
  std::vector<Parameter<B>> parameters = {};
  /// The activations that it reads: one, or two for a join.
  std::vector<Index> inputs = {};
  bool is_trained = false;
  std::string name = {};  ///< For a trace.
  bool communicates = false;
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
    // Only what depends on a trained parameter needs a gradient.
    for (Index i = 0; i < size(); ++i) {
      bool& needed = between_[i + 1].needs_gradient;
      needed = stage(i).is_trained;
      for (const Index input : stage(i).inputs) needed = needed || between_[input].needs_gradient;
    }
    std::vector<bool> written(size() + 1);
    for (Index i = size() - 1; i >= 0; --i) {
      for (std::size_t k = 0; k < stage(i).inputs.size(); ++k) {
        slots_[i].adds[k] = written[stage(i).inputs[k]];
        written[stage(i).inputs[k]] = true;
      }
    }
  }

  const LoweredStage<B>& stage(Index i) const { return lowered_.stages[i]; }
  Index size() const { return std::ssize(lowered_.stages); }
  std::optional<Index> handover() const { return lowered_.handover; }
  Index before_loss() const { return lowered_.before_loss; }
  bool runs_backward(Index stage) const { return between_[stage + 1].needs_gradient; }
  Index layer(Index stage) const { return lowered_.stages[stage].layer; }
  Index backward_at(Index stage) const { return 2 * size() - stage; }

  Index stage_of(Index layer) const {
    Index stage = 0;
    while (stage < size() && lowered_.stages[stage].layer != layer) ++stage;
    return stage;
  }

  // Activation i is made by stage i - 1.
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

  /// Readies `stages` for the samples of all partners, which are `held` of a round's `total`.
  void prepare(Range stages, Mode mode, Range held, Index total) {
    const Index batch = held.size();
    for (Index i = stages.begin; i < stages.end; ++i) {
      Slot& slot = slots_[i];
      const Range own = share(i + 1).samples(batch);
      const Workload workload{mode, batch, own.size(), total, held.begin + own.begin};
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

    for (Index i = 0; i <= size(); ++i) {
      between_[i].last_read = i;
      // The loss writes its gradient while it reads its input.
      between_[i].first_written = i == before_loss() ? i : backward_at(i);
    }
    for (Index i = 0; i < size(); ++i) {
      Slot& slot = slots_[i];
      const bool backward = training && runs_backward(i);
      const Index later = backward || (training && i == handover()) ? backward_at(i) : i;
      arena.request(slot.forward_scratch, slot.most.forward_scratch, {i, i + 1});
      arena.request(slot.saved, slot.most.saved, {i, later + 1});
      arena.request(slot.backward_scratch, backward ? slot.most.backward_scratch : 0,
                    {later, later + 1});
      if (backward && slot.most.reads_output) between_[i + 1].last_read = later;
      for (std::size_t k = 0; k < stage(i).inputs.size(); ++k) {
        const Index input = stage(i).inputs[k];
        between_[input].last_read =
            std::max(between_[input].last_read, slot.most.reads_input ? later : i);
        between_[input].first_written = std::min(between_[input].first_written, backward_at(i));
        const bool adds = training && slot.adds[k] && between_[input].needs_gradient;
        arena.request(slot.terms[k], adds ? between_[input].most : 0, {later, later + 1});
      }
    }
    for (Index i = 0; i <= size(); ++i) {
      Between& between = between_[i];
      arena.request(between.values, between.most, {i - 1, between_[i].last_read + 1});
      arena.request(between.gradient, training && between.needs_gradient ? between.most : 0,
                    {between_[i].first_written, backward_at(i - 1) + 1});
    }
  }

  /// `places` are those of the batch that the stage was prepared for.
  void forward(Index i, Places places, Random random) {
    Pass<B> pass = pass_of(i, places, random);
    pass.scratch = slots_[i].forward_scratch.first(slots_[i].needs.forward_scratch);
    lowered_.stages[i].stage->forward(pass);
  }

  void backward(B& backend, Index i, Places places, Random random) {
    Pass<B> pass = pass_of(i, places, random);
    pass.scratch = slots_[i].backward_scratch.first(slots_[i].needs.backward_scratch);
    pass.output_gradient = gradient(i + 1);
    const std::vector<Index>& inputs = stage(i).inputs;
    const auto term = [&](std::size_t k) {
      const Values<B> sum = gradient(inputs[k]);
      return slots_[i].adds[k] ? slots_[i].terms[k].first(sum.size()) : sum;
    };
    pass.input_gradient = term(0);
    if (inputs.size() > 1) pass.other_gradient = term(1);
    stage(i).stage->backward(pass);
    for (std::size_t k = 0; k < inputs.size(); ++k) {
      if (!slots_[i].adds[k]) continue;
      backend.for_each(std::ssize(term(k)),
                       AddTo<Values<B>, ConstValues<B>>{gradient(inputs[k]), term(k)});
    }
  }

 private:
  struct Slot {
    std::optional<Workload> workload;
    Needs needs;
    Needs most;
    Values<B> saved;
    Values<B> forward_scratch;
    Values<B> backward_scratch;
    /// For each input: whether a later stage reads it too, so that this one's gradient is a term.
    std::array<bool, 2> adds = {};
    std::array<Values<B>, 2> terms = {};
  };

  struct Between {
    Index size = 0;
    Index most = 0;
    Values<B> values;
    Values<B> gradient;
    bool needs_gradient = false;
    Index last_read = 0;
    Index first_written = 0;  ///< The gradient.
  };

  void resize(Index i, Index batch) {
    between_[i].size = share(i).block(batch).size();
    between_[i].most = std::max(between_[i].most, between_[i].size);
  }

  Pass<B> pass_of(Index i, Places places, Random random) const {
    const Slot& slot = slots_[i];
    const Range own = share(i + 1).samples(slot.workload->batch);
    return {{.samples = own.size(),
             .input = activation(stage(i).inputs.front()),
             .output = activation(i + 1),
             .saved = slot.saved.first(slot.needs.saved)},
            *slot.workload,
            places.subspan(own.begin, own.size()),
            random.fork(layer(i)),
            activation(stage(i).inputs.back())};
  }

  Lowered<B> lowered_;
  std::vector<Slot> slots_;
  std::vector<Between> between_;
};

}  // namespace dlpar::detail
