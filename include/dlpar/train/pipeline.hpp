// The one training loop: runs a worker's stages forward and backward in its arena, and updates
// each parameter as soon as its gradient is final.
#pragma once

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include <dlpar/train/arena.hpp>
#include <dlpar/train/gradient_buckets.hpp>
#include <dlpar/train/lowering.hpp>

namespace dlpar::detail {

template <Backend B>
class Pipeline {
 public:
  Pipeline(Worker<B>& worker, std::vector<LoweredStage<B>> stages, Index input_features,
           const CommunicationOptions& communication)
      : stages_(std::move(stages)),
        input_{Spread::by_samples, input_features, worker.world.rank(), worker.workers},
        memory_(stages_.size()),
        activations_(stages_.size() + 1),
        gradients_(stages_.size() + 1),
        buckets_(worker, communication) {
    // Nothing before the first parameter needs a gradient.
    while (first_trained_ < count() && stages_[first_trained_].shards.empty()) ++first_trained_;
  }

  /// Readies the buffers for a batch, and returns this worker's samples of it.
  Range prepare(Index batch, Mode mode) {
    const Workload workload{mode, batch, input_.samples(batch)};
    if (workload_ != workload) {
      workload_.reset();  // The buffers are invalid if planning throws.
      plan_memory(workload);
      workload_ = workload;
    }
    return workload.samples;
  }

  Values<B> input() const { return activations_.front(); }
  ConstValues<B> output() const { return activations_.back(); }
  /// Empty in inference.
  Values<B> output_gradient() const { return gradients_.back(); }

  void forward(Random random) {
    random_ = random;
    for (Index i = 0; i < count(); ++i) {
      Pass<B> pass = pass_of(i);
      pass.scratch = memory_[i].forward_scratch;
      stages_[i].stage->forward(pass);
    }
  }

  void backward_and_update() {
    for (Index i = count() - 1; i >= first_trained_; --i) {
      Pass<B> pass = pass_of(i);
      pass.scratch = memory_[i].backward_scratch;
      pass.output_gradient = gradients_[i + 1];
      pass.input_gradient = gradients_[i];
      stages_[i].stage->backward(pass);
      update(stages_[i]);
    }
    buckets_.finish_step();
  }

 private:
  struct StageMemory {
    Workload workload;
    Needs needs;
    Values<B> saved;
    Values<B> forward_scratch;
    Values<B> backward_scratch;
  };

  Index count() const { return std::ssize(stages_); }

  Pass<B> pass_of(Index i) const {
    const StageMemory& memory = memory_[i];
    return {{.samples = memory.workload.samples.size(),
             .input = activations_[i],
             .output = activations_[i + 1],
             .saved = memory.saved},
            memory.workload,
            random_.fork(stages_[i].layer)};
  }

  void update(const LoweredStage<B>& stage) {
    for (std::size_t p = 0; p < stage.shards.size(); ++p) {
      const Parameter<B>& parameter = stage.parameters[p];
      if (parameter.sink == nullptr && !stage.shards[p]->replicated()) {
        stage.shards[p]->apply(0, parameter.gradient);
      }
    }
    if (!stage.shards.empty()) buckets_.send_down_to(stage.layer);
  }

  Index stage_of(Index layer) const {
    const auto computes = [&](const LoweredStage<B>& stage) { return stage.layer == layer; };
    return std::find_if(stages_.begin(), stages_.end(), computes) - stages_.begin();
  }

  /// Stage i runs forward at time i and backward at time 2 count - i; the loss is in between.
  void plan_memory(const Workload& workload) {
    const bool training = workload.mode == Mode::training;
    const auto backward_at = [&](Index i) { return 2 * count() - i; };
    const auto runs_backward = [&](Index i) { return training && i >= first_trained_; };
    arena_.clear();

    for (Index i = 0; i < count(); ++i) {
      StageMemory& memory = memory_[i];
      memory.workload = {workload.mode, workload.batch, stages_[i].output.samples(workload.batch)};
      memory.needs = stages_[i].stage->prepare(memory.workload);
      const Index later = runs_backward(i) ? backward_at(i) : i;
      const auto for_backward = [&](Values<B>& buffer, Index size) {
        arena_.request(buffer, runs_backward(i) ? size : 0, later, later);
      };
      arena_.request(memory.forward_scratch, memory.needs.forward_scratch, i, i);
      arena_.request(memory.saved, memory.needs.saved, i, later);
      for_backward(memory.backward_scratch, memory.needs.backward_scratch);
      for (std::size_t p = 0; p < stages_[i].shards.size(); ++p) {
        ParameterShard<B>& shard = *stages_[i].shards[p];
        if (stages_[i].parameters[p].sink == nullptr && !shard.replicated()) {
          for_backward(shard.gradient(), std::ssize(shard.values()));
        }
      }
    }
    buckets_.request_memory(
        arena_, workload.mode, [&](Index layer) { return backward_at(stage_of(layer)); },
        backward_at(0));

    // Activation i lies between stages i - 1 and i.
    for (Index i = 0; i <= count(); ++i) {
      const Index size = (i == 0 ? input_ : stages_[i - 1].output).size(workload.batch);
      Index last_read = i;
      if (i < count() && runs_backward(i) && memory_[i].needs.reads_input) {
        last_read = backward_at(i);
      }
      if (runs_backward(i - 1) && memory_[i - 1].needs.reads_output) last_read = backward_at(i - 1);
      arena_.request(activations_[i], size, i - 1, last_read);
      arena_.request(gradients_[i], runs_backward(i - 1) ? size : 0, backward_at(i),
                     backward_at(i - 1));
    }
    arena_.place();
    buckets_.distribute_memory();
    for (LoweredStage<B>& stage : stages_) {
      for (std::size_t p = 0; p < stage.shards.size(); ++p) {
        stage.parameters[p].gradient = stage.shards[p]->gradient();
      }
    }
  }

  std::vector<LoweredStage<B>> stages_;
  Share input_;
  std::vector<StageMemory> memory_;
  std::vector<Values<B>> activations_;
  std::vector<Values<B>> gradients_;
  Arena<B> arena_;
  std::optional<Workload> workload_;
  Random random_;
  Index first_trained_ = 0;
  GradientBuckets<B> buckets_;  // last, since its thread uses the arena
};

}  // namespace dlpar::detail
