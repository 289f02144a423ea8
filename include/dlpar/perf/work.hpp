// The FLOPs and bytes of each pass, and the time that a device takes for them.
#pragma once

#include <numeric>
#include <string>

#include <dlpar/backend/cpu/conv/winograd_tiling.hpp>
#include <dlpar/perf/assignment.hpp>

namespace dlpar::detail {

struct Work {
  std::string kernel = {};
  double flops = 0;
  double bytes = 0;  ///< Of activations and their gradients.
  double weight_bytes = 0;
  double inner_bytes = 0;  ///< Of Winograd's points, and of maps that are pooled at once.

  /// In the order of `UnitTimes`.
  std::array<double, 5> amounts() const { return {1, flops, bytes, weight_bytes, inner_bytes}; }
};

inline double seconds_at(const perf::UnitTimes& times, const Work& work) {
  return std::inner_product(times.begin(), times.end(), work.amounts().begin(), 0.0);
}

/// Paleo's rule: arithmetic and memory traffic take turns, each at a share of its peak.
inline double seconds_of(const Work& work, const perf::Machine& machine, int workers) {
  const perf::Device& device = machine.device;
  const double per_byte = 1 / (device.bytes_per_second * device.efficiency);
  const perf::UnitTimes from_peaks{device.seconds_per_kernel,
                                   1 / (device.flops_per_second * device.efficiency), per_byte,
                                   per_byte, per_byte};
  const auto measured = [&](const perf::KernelTimes& kernels, double otherwise) {
    const auto found = kernels.find(work.kernel);
    return found == kernels.end() ? otherwise : seconds_at(found->second, work);
  };
  const double alone = measured(device.alone, seconds_at(from_peaks, work));
  const double crowding = (workers - 1.0) / std::max(machine.workers_per_node - 1, 1);
  return std::lerp(alone, measured(device.together, alone), std::min(crowding, 1.0));
}

class WorkCounter {
 public:
  WorkCounter(const Assignment& assignment, const perf::Device& device)
      : assignment_(assignment),
        device_(device),
        scalar_(static_cast<double>(assignment.job.scalar_bytes)) {}

  Work reading() const {
    return {"read samples", 0,
            2 * scalar_ * Task::elements(assignment_.input, assignment_.round_batch)};
  }

  Work loss() const {
    const double outputs = Task::elements(assignment_.output(), assignment_.turn_batch);
    return {"loss", 4 * outputs, 2 * scalar_ * outputs};
  }

  Work forward(const Task& task) const { return named(one_product(task), "forward"); }

  /// A layer with weights makes their gradient and its input's, each for the cost of its output.
  Work backward(const Task& task) const {
    Work work = one_product(task);
    const double products = !task.trained.empty() && task.passes_gradient ? 2 : 1;
    work = {work.kernel, products * work.flops, products * work.bytes, products * work.weight_bytes,
            products * work.inner_bytes};
    work.bytes += 3 * scalar_ * task.gradients_added * task.inputs();
    return named(work, "backward");
  }

  /// In place of `backward`, for a task that streams.
  Work backward_and_update(const Task& task) const {
    Work work = backward(task);
    work.kernel += " and update";
    work.flops += update(task.all_trained()).flops;
    work.weight_bytes += 2 * scalar_ * assignment_.job.optimizer_states * task.all_trained();
    return work;
  }

  Work update(double weights) const {
    const double states = assignment_.job.optimizer_states;
    return {"update", (4 + 2 * states) * weights, 0, (3 + 2 * states) * scalar_ * weights};
  }

  /// A later term of a gradient is added to the first.
  Work accumulation(const Task& task) const {
    return {"add", task.all_trained(), 0, 2 * scalar_ * task.all_trained()};
  }

 private:
  static Work named(Work work, const char* pass) {
    work.kernel += text(' ', pass);
    return work;
  }

  Work one_product(const Task& task) const {
    const Leg& leg = task.leg;
    const double traffic = static_cast<double>(leg.reads.size()) * task.inputs() + task.outputs();
    if (task.layer == nullptr) {
      // What travels is packed, and unpacked.
      const bool travels = leg.kind == Leg::Kind::redistribute || leg.kind == Leg::Kind::hand_over;
      return travels ? Work{"copy", 0, 2 * scalar_ * traffic}
                     : Work{"reorder", 0, scalar_ * traffic};
    }
    const LayerInfo& layer = *task.layer;
    const Share& part = leg.by_inputs() ? leg.input : leg.output;
    const double portions = static_cast<double>(task.samples() * part.channels().size()) /
                            static_cast<double>(first_axis(part.sample));
    Work work{layer.name == Flatten::name ? "reorder" : std::string(layer.name),
              portions * static_cast<double>(layer.flops), scalar_ * traffic,
              scalar_ * task.weights};
    if (layer.convolution) choose_algorithm(task, work);
    if (leg.epilogue.max_pool)
      work.inner_bytes += 2 * scalar_ * portions * static_cast<double>(layer.output.elements());
    return work;
  }

  void choose_algorithm(const Task& task, Work& work) const {
    const ConvProblem& whole = *task.layer->convolution;
    if (cpu::is_depthwise(whole)) {
      work.kernel = "depthwise";
      return;
    }
    const Index outputs = task.leg.rows().size();
    const Index groups = std::max<Index>(outputs / (whole.out_channels / whole.groups), 1);
    const cpu::ConvGroup group{whole.image, whole.output(), whole.window,
                               whole.in_channels / whole.groups, outputs / groups};
    const auto images = static_cast<double>(task.samples() * groups);
    if (device_.is_cpu) work.flops = 2 * images * group.multiplications();
    const auto tiling = cpu::cheapest_tiling(group, task.samples(), group.multiplications());
    if (!device_.winograd || !tiling) return;

    const auto points = static_cast<double>(tiling->positions());
    const double tiles = images * static_cast<double>(tiling->tiles.area());
    const auto inputs = static_cast<double>(tiling->channels);
    const auto padded_outputs = static_cast<double>(cpu::whole_panels(group.out_channels));
    work.kernel = "Winograd";
    work.flops = 2 * points * tiles * inputs * padded_outputs;
    work.weight_bytes =
        2 * scalar_ * points * inputs * padded_outputs * static_cast<double>(groups);
    work.inner_bytes = 2 * scalar_ * points * tiles *
                       (static_cast<double>(cpu::whole_panels(tiling->channels)) + padded_outputs);
  }

  const Assignment& assignment_;
  const perf::Device& device_;
  double scalar_;
};

}  // namespace dlpar::detail
