#pragma once

#include <dlpar/perf/predict.hpp>
#include <dlpar/perf/simulate_segments.hpp>

namespace dlpar {
namespace detail {

inline perf::Prediction simulate(const Graph& graph, const AnyPlan& plan,
                                 const perf::Machine& machine, const perf::Job& job,
                                 Purpose purpose) {
  return simulate_segments(graph, plan_segments(graph, plan, machine, job, purpose), machine);
}

}  // namespace detail

namespace perf {

DLPAR_INLINE Prediction predict_step(const Network& network, const AnyPlan& plan,
                                     const Machine& machine, const Job& job) {
  return detail::simulate(network.graph(), plan, machine, job, detail::Purpose::train);
}

DLPAR_INLINE Prediction predict_inference(const Network& network, const Device& device,
                                          Index batch) {
  return detail::simulate(network.graph(), DataParallel<>{}, {device},
                          {.batch = batch, .optimizer_states = 0}, detail::Purpose::predict);
}

}  // namespace perf
}  // namespace dlpar
