#pragma once

#include <dlpar/core/settings.hpp>
#include <dlpar/graph/layer.hpp>
#include <dlpar/graph/row_stage.hpp>
#include <dlpar/nn/layers/dropout.hpp>

namespace dlpar {
namespace detail {

template <Backend B>
class StochasticDepthStage final : public RowStage<B> {
  using T = typename B::Scalar;
  using RowStage<B>::backend_, RowStage<B>::part;

 public:
  StochasticDepthStage(const StageSetup<B>& setup, double p) : RowStage<B>(setup), p_(p) {}

  Needs prepare(const Workload& workload) override {
    return {.saved = workload.is_random() && p_ > 0 ? workload.samples : 0,
            .reads_input = false,
            .reads_output = false};
  }

  struct Draw {
    static constexpr bool changes_each_step = true;

    Values<B> factors;
    typename B::template Span<const Index> places;
    Random random;
    float p;
    T scale;
    DLPAR_HOST_DEVICE void operator()(Index n) const {
      factors[n] = random.uniform(places[n]) >= p ? scale : T{};
    }
  };

  struct Apply {
    ConstValues<B> factors;
    ConstValues<B> from;
    Values<B> to;
    using Arrays = ArraysOf<&Apply::from, &Apply::to>;
    DLPAR_HOST_DEVICE void operator()(Cell c) const {
      to[c.index] = from[c.index] * factors[c.matrix];
    }
  };

 private:
  void begin_forward(const Pass<B>& pass) override {
    backend_.for_each(std::ssize(pass.saved),
                      Draw{pass.saved, pass.places, pass.random, static_cast<float>(p_),
                           static_cast<T>(scale_of_kept(p_))});
  }

  void forward_rows(const Pass<B>& pass, Range rows) override {
    apply(pass, pass.input, pass.output, rows);
  }

  void backward_rows(const Pass<B>& pass, Range rows) override {
    apply(pass, pass.output_gradient, pass.input_gradient, rows);
  }

  void apply(const Pass<B>& pass, ConstValues<B> from, Values<B> to, Range rows) const {
    if (pass.saved.empty() || to.empty()) return this->copy(from, to, rows);
    this->for_each_run(pass, rows, [&](const SampleRun& run) {
      backend_.for_each_cell(run.stack, Apply{pass.saved.subspan(run.sample), part(from, run.rows),
                                              part(to, run.rows)});
    });
  }

  double p_;
};

}  // namespace detail

/// In training, zeroes each whole sample with probability `p` and divides the rest by 1 - p:
/// torchvision's `StochasticDepth` in its "row" mode. It belongs at the end of a residual branch.
struct StochasticDepth {
  static constexpr std::string_view name = "StochasticDepth";
  static constexpr Divisible divisible = Divisible::channelwise;
  static constexpr detail::FusionOf<StochasticDepth> fusion{detail::Fusion::rows};

  double p = 0.1;

  constexpr Shape output_shape(const Shape& input) const {
    detail::require_probability(p);
    return input;
  }

  static constexpr Index flops(const Shape& input) { return input.elements(); }

  static constexpr bool acts_only_in_training = true;
  std::string training_settings() const { return detail::list_settings({{"p", p}}); }

  void list_fields(detail::FieldsOf<StochasticDepth> field) { field("p", p); }

  template <Backend B>
  std::unique_ptr<Stage<B>> make_stage(const StageSetup<B>& setup) const {
    return std::make_unique<detail::StochasticDepthStage<B>>(setup, p);
  }
};

}  // namespace dlpar
