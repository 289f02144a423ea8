#pragma once

#include <functional>
#include <span>

#include <dlpar/comm/collectives/any_communicator.hpp>
#include <dlpar/comm/collectives/sync_traits.hpp>
#include <dlpar/plan/plans.hpp>

namespace dlpar {

/// Holds any plan, for programs that choose one at run time.
class AnyPlan {
 public:
  template <Plan P>
  AnyPlan(const P& plan) : AnyPlan(plan, plan.policy) {}

  /// `plan` with another policy, so that the two can be chosen apart.
  template <Communicator C>
  AnyPlan with_policy(const C& policy) const {
    return {arrange_, policy};
  }

  Arrangement arrange(std::span<const LayerInfo> layers) const { return arrange_(layers); }

  // For the library.

  const detail::AnyCommunicator& communicator() const { return communicator_; }
  const detail::SyncTraits& traits() const { return traits_; }

 private:
  using Arrange = std::function<Arrangement(std::span<const LayerInfo>)>;

  template <Plan P, Communicator C>
  AnyPlan(const P& plan, const C& policy)
      : AnyPlan(Arrange([plan](std::span<const LayerInfo> layers) { return plan.arrange(layers); }),
                policy) {}

  template <Communicator C>
  AnyPlan(Arrange arrange, const C& policy) : arrange_(std::move(arrange)), communicator_(policy) {
    if constexpr (requires { detail::SyncTraits{policy.traits()}; }) traits_ = policy.traits();
  }

  Arrange arrange_;
  detail::AnyCommunicator communicator_;
  detail::SyncTraits traits_;
};

}  // namespace dlpar
