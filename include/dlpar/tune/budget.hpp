// Keeps a search to networks that can be deployed.
#pragma once

#include <concepts>
#include <type_traits>

#include <dlpar/core/finite.hpp>
#include <dlpar/perf/predict.hpp>
#include <dlpar/tune/space.hpp>

namespace dlpar::tune {

/// What a `Model` may take for one batch.
struct Budget {
  perf::Device device;
  Index batch = 1;
  double seconds = 0;       ///< 0 is no limit.
  double memory_bytes = 0;  ///< 0 is the device's, if it has a limit.
  double headroom = 0.35;   ///< The share of each limit that is kept for the prediction's error.
};

/// The part of `space` in which `network(settings)` is predicted to keep the budget.
template <class Settings, std::copy_constructible MakeNetwork>
  requires std::convertible_to<std::invoke_result_t<const MakeNetwork&, const Settings&>,
                               perf::Network>
Space<Settings> within(const Budget& budget, Space<Settings> space, MakeNetwork network) {
  using detail::text;
  const Footprint limit{
      budget.seconds, budget.memory_bytes == 0 ? budget.device.memory_bytes : budget.memory_bytes};
  detail::validate(perf::Machine{budget.device});
  detail::require_count("a budget's batch", budget.batch, 1, Index{1} << 30);
  detail::require_amount("a budget's seconds", limit.seconds);
  detail::require_amount("a budget's memory_bytes", limit.memory_bytes);
  if (limit == Footprint{}) throw Error("a budget needs seconds or memory_bytes");
  if (!detail::is_finite(budget.headroom) || budget.headroom < 0 || budget.headroom >= 1)
    throw Error("a budget's headroom must be at least 0 and less than 1");

  const auto predict = [budget, space, network](const Point& point) {
    const perf::Prediction pass =
        perf::predict_inference(network(space.at(point)), budget.device, budget.batch);
    return Footprint{pass.step_seconds, pass.memory_bytes};
  };
  space.constrain({text("a batch of ", budget.batch, " on ", budget.device.name), limit,
                   budget.headroom, predict});
  return space;
}

}  // namespace dlpar::tune
