// The most memory that a worker holds, by the lifetimes that the trainer gives its buffers: task i
// of n runs forward at i and backward at 2 n - i. Kernels' scratch space is left out.
#pragma once

#include <vector>

#include <dlpar/perf/assignment.hpp>

namespace dlpar::detail {

class MemoryCounter {
 public:
  static double bytes_of(const Assignment& assignment) {
    MemoryCounter counter(assignment);
    counter.hold_activations();
    for (Index i = 0; i < counter.tasks_; ++i) counter.hold_parameters(i);
    double held = 0;
    double most = 0;
    for (const double change : counter.changes_) most = std::max(most, held += change);
    return most * static_cast<double>(assignment.job.scalar_bytes);
  }

 private:
  explicit MemoryCounter(const Assignment& assignment)
      : assignment_(assignment), tasks_(std::ssize(assignment.tasks)), changes_(end() + 2) {}

  Index backward_at(Index task) const { return 2 * tasks_ - task; }
  Index end() const { return backward_at(-1); }

  void hold(double scalars, Index first, Index last) {
    changes_[std::max<Index>(first, 0)] += scalars;
    changes_[last + 1] -= scalars;
  }

  void hold_activations() {
    std::vector<Index> last_read(tasks_ + 1);
    std::vector<Index> last_reader(tasks_ + 1, tasks_);
    std::iota(last_read.begin(), last_read.end(), 0);
    for (Index i = 0; i < tasks_; ++i) {
      const Task& task = assignment_.tasks[i];
      const bool computes = task.runs_backward && task.layer != nullptr && task.layer->flops > 0;
      const bool keeps_input = computes && !task.layer->parameters.empty();
      for (const Index read : task.leg.reads) {
        last_read[read] = std::max(last_read[read], keeps_input ? backward_at(i) : i);
        last_reader[read] = i;
      }
      if (task.runs_backward && task.leg.epilogue.max_pool) {
        hold(task.outputs(), i, backward_at(i));  // which input won
      } else if (computes && (!keeps_input || task.leg.epilogue.relu)) {
        last_read[i + 1] = backward_at(i);
      }
      if (task.leg.kind == Leg::Kind::hand_over) hold(3 * task.outputs(), i, backward_at(i));
      if (task.leg.kind == Leg::Kind::redistribute)
        hold(std::max(task.inputs(), task.outputs()), i, i);
    }
    hold(Task::elements(assignment_.input, assignment_.round_batch), 0, last_read[0]);
    for (Index i = 0; i < tasks_; ++i) {
      const Task& task = assignment_.tasks[i];
      hold(task.outputs(), i, last_read[i + 1]);
      if (task.runs_backward) hold(task.outputs(), backward_at(last_reader[i + 1]), backward_at(i));
    }
  }

  void hold_parameters(Index i) {
    const Task& task = assignment_.tasks[i];
    const double gradients = task.all_trained();
    const double served = gradients * assignment_.served(task);
    hold(task.weights + assignment_.job.optimizer_states * served, 0, end());

    const bool each_turn = task.is_split && assignment_.arrangement.variable_batch;
    const bool has_several_terms =
        !each_turn && assignment_.rounds * (task.in_turns ? assignment_.turns : 1) > 1;
    const bool is_sent = task.replicas.count > 1;
    const bool is_sharded = is_sent && assignment_.arrangement.sharding == Sharding::gradients;
    if (has_several_terms) hold(is_sharded ? served : gradients, 0, end());
    if ((has_several_terms || task.streams()) && !is_sharded) return;
    const bool waits =
        is_sent && !is_sharded && (assignment_.overlaps || !assignment_.traits.in_lockstep);
    hold(gradients, backward_at(i), waits ? end() : backward_at(i));
  }

  const Assignment& assignment_;
  Index tasks_;
  std::vector<double> changes_;  // at each moment
};

}  // namespace dlpar::detail
