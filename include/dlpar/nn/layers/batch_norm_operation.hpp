// `BatchNorm` for a back end that has an operation for it, which takes all rows at once.
#pragma once

#include <algorithm>
#include <functional>

#include <dlpar/backend/batch_norm.hpp>
#include <dlpar/graph/row_stage.hpp>

namespace dlpar::detail {

template <Backend B, class Operation>
class NormOperationStage final : public RowStage<B> {
 public:
  NormOperationStage(const StageSetup<B>& setup, Index group, double momentum, double eps)
      : RowStage<B>(setup),
        operation_(setup.backend, NormProblem{this->width_, eps, setup.epilogue}),
        parameters_(setup.parameters),
        group_(group),
        momentum_(momentum) {
    if (!setup.has_all_samples) sum_over_workers_ = setup.sum_over_workers;
  }

  /// To ask for a survey is to begin only when all rows are there.
  Needs prepare(const Workload& workload) override {
    Needs needs = operation_.prepare(groups_of(workload), workload.mode);
    needs.surveys = true;
    return needs;
  }

 private:
  void begin_forward(const Pass<B>& pass) override { operation_.forward(pass, rest_of(pass)); }
  void begin_backward(const Pass<B>& pass) override { operation_.backward(pass, rest_of(pass)); }
  void forward_rows(const Pass<B>& /*pass*/, Range /*rows*/) override {}
  void backward_rows(const Pass<B>& /*pass*/, Range /*rows*/) override {}

  bool measures(const Workload& workload) const {
    return workload.mode == Mode::training && !parameters_[2].statistic.empty() &&
           !parameters_[3].statistic.empty();
  }

  RowGroups groups_of(const Workload& workload) const {
    const Index pixels = this->pixels_;
    const Index own = workload.samples * pixels;
    if (!measures(workload)) return {own + 1, own, {0, own}};
    const Index all = std::max<Index>(workload.total, 1);
    return {(group_ > 0 ? std::min(group_, all) : all) * pixels,
            workload.total * pixels,
            {workload.first * pixels, workload.first * pixels + own}};
  }

  NormPass<B> rest_of(const Pass<B>& pass) const {
    NormPass<B> rest{weights_of<B>(parameters_),
                     parameters_[2].values,
                     parameters_[3].values,
                     std::nullopt,
                     pass.other_inputs[0],
                     pass.other_gradients[0],
                     {}};
    if (!measures(pass.workload)) return rest;
    rest.running = RunningStatistics<typename B::Scalar>{
        parameters_[2].statistic.data(), parameters_[3].statistic.data(), momentum_,
        groups_of(pass.workload).size == 2 * this->pixels_};
    if (sum_over_workers_) rest.sum_over_workers = sum_over_workers_;
    return rest;
  }

  Operation operation_;
  std::function<void(Values<B>)> sum_over_workers_;
  std::span<const Parameter<B>> parameters_;
  Index group_;
  double momentum_;
};

}  // namespace dlpar::detail
