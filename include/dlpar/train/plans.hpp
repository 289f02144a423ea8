// A plan gives each layer a placement. It changes who computes what, never the mathematics.
#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include <dlpar/comm/any_communicator.hpp>
#include <dlpar/comm/ring.hpp>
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

template <class P>
concept Plan =
    Communicator<typename P::Policy> && requires(const P plan, std::span<const LayerInfo> layers) {
      { plan.place(layers) } -> std::same_as<std::vector<Placement>>;
    };

/// Every layer by samples.
template <Communicator C = Ring>
struct DataParallel {
  using Policy = C;

  static std::vector<Placement> place(std::span<const LayerInfo> layers) {
    return std::vector(layers.size(), Placement::by_samples);
  }
};

/// Krizhevsky's "one weird trick". Convolutions have most of the arithmetic and few weights, and
/// go by samples; linear layers have most of the weights, and go by outputs.
template <Communicator C = Ring>
struct Hybrid {
  using Policy = C;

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
        communicator_(typename P::Policy{}) {}

  std::vector<Placement> place(std::span<const LayerInfo> layers) const { return place_(layers); }
  const detail::AnyCommunicator& communicator() const { return communicator_; }

 private:
  std::function<std::vector<Placement>(std::span<const LayerInfo>)> place_;
  detail::AnyCommunicator communicator_;
};

}  // namespace dlpar
