#pragma once

#include <dlpar/perf/planned_step.hpp>
#include <dlpar/perf/predict.hpp>
#include <dlpar/perf/simulator.hpp>

namespace dlpar {
namespace detail {

inline perf::Prediction simulate(const Graph& graph, const AnyPlan& plan,
                                 const perf::Machine& machine, const perf::Job& job,
                                 Purpose purpose) {
  const PlannedStep step(graph, strategy_for(graph, plan, machine, job), machine.device, purpose,
                         job.batch);
  return Simulator::run(graph, step.sharded, step.program, step.memory, machine);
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
