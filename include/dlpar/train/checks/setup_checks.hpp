// What `make_trainer` refuses: first what the workers disagree on, and then what makes no sense.
#pragma once

#include <span>
#include <string>

#include <dlpar/comm/agreement.hpp>
#include <dlpar/nn/blocks/input_layout.hpp>
#include <dlpar/plan/any_plan.hpp>
#include <dlpar/train/options.hpp>
#include <dlpar/train/trainer_description.hpp>

namespace dlpar::detail {

/// A trainer's settings, without its types.
struct Setup {
  std::string_view backend;
  std::size_t scalar_bytes;
  int optimizer_states;
  std::uint64_t seed;
  CommunicationOptions communication;
  GradientOptions gradients;
  Index top_k;
};

/// Collective.
inline void check_setup(Group& group, const AnyPlan& plan, const Arrangement& arrangement,
                        std::span<const LayerInfo> layers, const Setup& setup,
                        const TrainerDescription& description) {
  require_same_lines(
      group, "make_trainer", "the network, the plan and the options",
      text("the policy ", plan.communicator().name(), '\n', describe(arrangement, layers),
           setup.backend, " with scalars of ", setup.scalar_bytes, " bytes\n",
           setup.optimizer_states, " optimizer states\noverlap ",
           static_cast<int>(setup.communication.overlap), "\nbucket_bytes ",
           setup.communication.bucket_bytes, "\nmicro_batches ", setup.gradients.micro_batches,
           "\nclip_norm ", setup.gradients.clip_norm.value_or(0), "\ntop_k ", setup.top_k, '\n'));
  require_agreement(group, "make_trainer", {{"the seed", setup.seed}});
  Description all = description.network;
  all.add_all(description.objective);
  all.add_all(description.optimizer);
  if (const std::optional<VariableBatch>& variable = arrangement.variable_batch) {
    all.add("the variable batch", list_settings({{"lr_factor", variable->lr_factor.value_or(-1)},
                                                 {"decay_factor", variable->decay_factor}}));
  }
  require_same(group, "make_trainer", all);
  validate(arrangement, layers);
  if (setup.communication.bucket_bytes < 0) throw Error("bucket_bytes must not be negative");
  if (setup.gradients.micro_batches < 1) throw Error("micro_batches must be positive");
  if (!(setup.gradients.clip_norm.value_or(1) > 0)) throw Error("clip_norm must be positive");
  if (setup.top_k < 1) throw Error("top_k must be positive");
}

inline void check_inputs(const char* operation, Index batch, const Shape& wanted,
                         const Shape& given) {
  if (batch < 1) throw Error(text(operation, ": the batch must be positive, not ", batch));
  if (given == wanted) return;
  throw ShapeError(text(operation, ": the network takes samples of ", wanted, ", but the data has ",
                        given, layout_hint(wanted, given)));
}

/// Collective.
inline void check_exchange(Group& group, const ExchangeTraits& traits) {
  require_agreement(group, "make_trainer",
                    {{"the servers", traits.servers}, {"the staleness", traits.staleness}});
}

}  // namespace dlpar::detail
