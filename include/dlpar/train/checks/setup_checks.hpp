// What `make_trainer` refuses: first what the workers disagree on, and then what makes no sense.
#pragma once

#include <dlpar/comm/agreement.hpp>
#include <dlpar/train/checks/input_checks.hpp>
#include <dlpar/train/trainer_core.hpp>
#include <dlpar/train/trainer_description.hpp>

namespace dlpar::detail {

/// Collective.
inline void check_setup(Group& group, const AnyPlan& plan, const Graph& graph,
                        const AnyBackend& backend, const AnyOptimizer& optimizer,
                        const TrainerSettings& settings, const TrainerDescription& description) {
  const Arrangement arrangement = plan.arrange(graph.layers());
  const auto& [overlap, bucket_bytes] = settings.communication;
  const auto& [micro_batches, clip_norm] = settings.gradients;
  require_same_lines(
      group, "make_trainer", "the network, the plan and the options",
      text("the policy ", plan.communicator().name(), '\n', describe(arrangement, graph.layers()),
           backend.name, " with scalars of ", int{backend.scalar.size},
           backend.computes_in_bfloat16() ? " bytes, and bfloat16\n" : " bytes\n",
           optimizer.state_count, " optimizer states\noverlap ", static_cast<int>(overlap),
           "\nbucket_bytes ", bucket_bytes, "\nmicro_batches ", micro_batches, "\nclip_norm ",
           clip_norm.value_or(0), "\ntop_k ", settings.top_k, "\nrecompute ",
           settings.memory.recompute, "\nbudget_bytes ", settings.memory.budget_bytes.value_or(0),
           "\nlossy_bfloat16 ", settings.memory.lossy_bfloat16,
           optimizer.host ? "\nan offloaded optimizer\n" : "\nno offloaded optimizer\n"));
  require_agreement(group, "make_trainer",
                    {{"the seed", settings.seed},
                     {"the servers", plan.traits().servers},
                     {"the staleness", plan.traits().staleness}});
  Description all = description.network;
  all.add_all(description.objective);
  all.add_all(description.optimizer);
  if (const std::optional<VariableBatch>& variable = arrangement.variable_batch) {
    all.add("the variable batch", list_settings({{"lr_factor", variable->lr_factor.value_or(-1)},
                                                 {"decay_factor", variable->decay_factor}}));
  }
  require_same(group, "make_trainer", all);

  if (bucket_bytes < 0) throw Error("bucket_bytes must not be negative");
  if (micro_batches < 1) throw Error("micro_batches must be positive");
  if (!(clip_norm.value_or(1) > 0)) throw Error("clip_norm must be positive");
  if (settings.memory.budget_bytes.value_or(1) < 1) throw Error("budget_bytes must be positive");
  if (settings.top_k < 1) throw Error("top_k must be positive");
  if (optimizer.validate) optimizer.validate();
  if (optimizer.state_count < 0 || optimizer.state_count > max_optimizer_states)
    throw Error(text("an optimizer may have up to ", max_optimizer_states, " states"));
  check_integer_inputs(graph, backend);
}

}  // namespace dlpar::detail
