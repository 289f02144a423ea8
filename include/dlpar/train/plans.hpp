// A plan gives each layer a placement. It changes who computes what, never the mathematics.
#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include <dlpar/comm/exchange/exchange.hpp>
#include <dlpar/comm/policies/automatic.hpp>
#include <dlpar/nn/layer.hpp>

namespace dlpar {

enum class Placement : std::uint8_t {
  by_samples,  ///< Each worker has the whole layer and some samples. Gradients are summed.
  by_outputs   ///< Each worker has some outputs and sees all samples. Activations travel instead.
};

/// What a plan may know of a layer.
struct LayerInfo {
  std::string_view name;
  Divisible divisible = Divisible::samples_only;
  Shape input;
  Shape output;
  std::vector<ParameterSpec> parameters;
};

/// A plan may also have a member `policy`, if its policy has settings.
template <class P>
concept Plan =
    Communicator<typename P::Policy> && requires(const P plan, std::span<const LayerInfo> layers) {
      { plan.place(layers) } -> std::same_as<std::vector<Placement>>;
    };

/// Every layer by samples.
template <Communicator C = Automatic>
struct DataParallel {
  using Policy = C;

  C policy = {};

  static std::vector<Placement> place(std::span<const LayerInfo> layers) {
    return std::vector(layers.size(), Placement::by_samples);
  }
};

/// Krizhevsky's "one weird trick". Convolutions have most of the arithmetic and few weights, and
/// go by samples; linear layers have most of the weights, and go by outputs.
template <Communicator C = Automatic>
struct Hybrid {
  using Policy = C;

  C policy = {};

  static std::vector<Placement> place(std::span<const LayerInfo> layers) {
    std::vector<Placement> placements;
    Placement placement = Placement::by_samples;
    for (const LayerInfo& layer : layers) {
      // An element-wise layer stays where its input is.
      if (layer.divisible == Divisible::outputs) placement = Placement::by_outputs;
      if (layer.divisible == Divisible::samples_only) placement = Placement::by_samples;
      placements.push_back(placement);
    }
    return placements;
  }
};

/// Holds any plan, for programs that choose one at run time.
class AnyPlan {
 public:
  template <Plan P>
  AnyPlan(const P& plan)
      : place_([plan](std::span<const LayerInfo> layers) { return plan.place(layers); }),
        make_exchange_([policy = policy_of(plan)](const detail::ExchangeSetup& setup)
                           -> std::unique_ptr<detail::Exchange> {
          if constexpr (requires { policy.make_exchange(setup); }) {
            return policy.make_exchange(setup);
          } else {
            return std::make_unique<detail::AllReduceExchange>(setup);
          }
        }),
        communicator_(policy_of(plan)) {}

  std::vector<Placement> place(std::span<const LayerInfo> layers) const { return place_(layers); }
  const detail::AnyCommunicator& communicator() const { return communicator_; }
  std::unique_ptr<detail::Exchange> make_exchange(const detail::ExchangeSetup& setup) const {
    return make_exchange_(setup);
  }

 private:
  template <Plan P>
  static typename P::Policy policy_of(const P& plan) {
    if constexpr (requires { plan.policy; }) return plan.policy;
    return {};
  }
  std::function<std::vector<Placement>(std::span<const LayerInfo>)> place_;
  std::function<std::unique_ptr<detail::Exchange>(const detail::ExchangeSetup&)> make_exchange_;
  detail::AnyCommunicator communicator_;
};

namespace detail {

/// A line for each layer, for workers to compare.
inline std::string describe(std::span<const LayerInfo> layers,
                            std::span<const Placement> placements, const AnyPlan& plan) {
  if (placements.size() != layers.size()) throw Error("the plan must place every layer");
  std::string lines = text("the policy ", plan.communicator().name(), '\n');
  for (std::size_t i = 0; i < layers.size(); ++i) {
    const LayerInfo& layer = layers[i];
    lines += text("layer ", i, " (", layer.name, ", ", layer.input, " to ", layer.output);
    for (const ParameterSpec& spec : layer.parameters)
      lines += text(", ", spec.name, ' ', spec.shape);
    lines += placements[i] == Placement::by_samples ? ", by samples)\n" : ", by outputs)\n";
  }
  return lines;
}

}  // namespace detail

}  // namespace dlpar
