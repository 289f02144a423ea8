#pragma once

#include <functional>
#include <memory>
#include <span>

#include <dlpar/plan/plans.hpp>
#include <dlpar/runtime/sync/gradient_sync.hpp>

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
  /// Of the exchange that the policy would make.
  const detail::ExchangeTraits& traits() const { return traits_; }
  /// Null if the policy is nothing but its collectives.
  std::unique_ptr<detail::Exchange> make_exchange(const detail::ExchangeSetup& setup) const {
    return make_exchange_ ? make_exchange_(setup) : nullptr;
  }

 private:
  using Arrange = std::function<Arrangement(std::span<const LayerInfo>)>;

  template <Plan P, Communicator C>
  AnyPlan(const P& plan, const C& policy)
      : AnyPlan(Arrange([plan](std::span<const LayerInfo> layers) { return plan.arrange(layers); }),
                policy) {}

  template <Communicator C>
  AnyPlan(Arrange arrange, const C& policy) : arrange_(std::move(arrange)), communicator_(policy) {
    if constexpr (requires(detail::ExchangeSetup setup) { policy.make_exchange(setup); }) {
      traits_ = policy.traits();
      make_exchange_ = [policy](const detail::ExchangeSetup& setup) {
        return policy.make_exchange(setup);
      };
    }
  }

  Arrange arrange_;
  std::function<std::unique_ptr<detail::Exchange>(const detail::ExchangeSetup&)> make_exchange_;
  detail::AnyCommunicator communicator_;
  detail::ExchangeTraits traits_;
};

}  // namespace dlpar
