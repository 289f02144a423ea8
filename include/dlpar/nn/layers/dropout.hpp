#pragma once

#include <cstdint>

#include <dlpar/core/settings.hpp>
#include <dlpar/graph/layer.hpp>
#include <dlpar/graph/row_stage.hpp>
#include <dlpar/graph/wiring.hpp>

namespace dlpar {
namespace detail {

constexpr void require_probability(double p) {
  if (!(p >= 0 && p <= 1)) throw ShapeError("p must be from 0 to 1");
}

/// That keeps the mean, if a share `p` is dropped.
constexpr double scale_of_kept(double p) { return p < 1 ? 1 / (1 - p) : 0; }

template <Backend B>
class DropoutStage final : public RowStage<B> {
  using T = typename B::Scalar;
  using RowStage<B>::backend_, RowStage<B>::pixels_, RowStage<B>::width_, RowStage<B>::part;
  using Mask = typename B::template Span<std::uint8_t>;

 public:
  DropoutStage(const StageSetup<B>& setup, double p)
      : RowStage<B>(setup),
        size_(setup.input.elements()),
        row_stride_(is_sequence(setup.input) ? setup.input[1] : 1),
        column_stride_(is_sequence(setup.input) ? 1 : pixels_),
        first_(setup.outputs.begin * column_stride_),
        p_(p) {}

  Needs prepare(const Workload& workload) override {
    const Index bytes = workload.is_random() ? this->rows_of(workload) * width_ : 0;
    return {
        .saved = ceil_div(bytes, Index{sizeof(T)}), .reads_input = false, .reads_output = false};
  }

  /// Each draw is keyed by the element's logical index in the whole batch.
  struct Draw {
    static constexpr bool is_compute_bound = true;
    static constexpr bool changes_each_step = true;

    Mask mask;
    typename B::template Span<const Index> places;
    Random random;
    Index size;
    Index first;  ///< The logical index of the first cell, within its sample.
    Index row_stride;
    Index column_stride;
    float p;

    DLPAR_HOST_DEVICE void operator()(Cell c) const {
      const Index element =
          places[c.matrix] * size + first + c.row * row_stride + c.column * column_stride;
      mask[c.index] = random.uniform(element) >= p ? 1 : 0;
    }
  };

  struct Apply {
    typename B::template Span<const std::uint8_t> mask;
    ConstValues<B> from;
    Values<B> to;
    T scale;
    using Arrays = ArraysOf<&Apply::mask, &Apply::from, &Apply::to>;
    DLPAR_HOST_DEVICE void operator()(Index i) const {
      to[i] = from[i] * (scale * static_cast<T>(int{mask[i]}));
    }
  };

 private:
  void forward_rows(const Pass<B>& pass, Range rows) override {
    if (!pass.workload.is_random()) return this->copy(pass.input, pass.output, rows);
    this->for_each_run(pass, rows, [&](const SampleRun& run) {
      backend_.for_each_cell(run.stack, Draw{.mask = mask_of(pass, run.rows),
                                             .places = pass.places.subspan(run.sample),
                                             .random = pass.random,
                                             .size = size_,
                                             .first = first_ + run.row * row_stride_,
                                             .row_stride = row_stride_,
                                             .column_stride = column_stride_,
                                             .p = static_cast<float>(p_)});
    });
    apply(pass, pass.input, pass.output, rows);
  }

  void backward_rows(const Pass<B>& pass, Range rows) override {
    if (!pass.workload.is_random())
      return this->copy(pass.output_gradient, pass.input_gradient, rows);
    apply(pass, pass.output_gradient, pass.input_gradient, rows);
  }

  Mask mask_of(const Pass<B>& pass, Range rows) const {
    return part(
        Mask(reinterpret_cast<std::uint8_t*>(pass.saved.data()), pass.saved.size() * sizeof(T)),
        rows);
  }

  void apply(const Pass<B>& pass, ConstValues<B> from, Values<B> to, Range rows) const {
    backend_.for_each(std::ssize(part(to, rows)),
                      Apply{mask_of(pass, rows), part(from, rows), part(to, rows),
                            static_cast<T>(scale_of_kept(p_))});
  }

  Index size_;        // of a whole sample
  Index row_stride_;  // in PyTorch's order, like the next
  Index column_stride_;
  Index first_;  // of this worker's elements in it
  double p_;
};

}  // namespace detail

/// In training, zeroes each element with probability `p` and divides the rest by 1 - p.
struct Dropout {
  static constexpr std::string_view name = "Dropout";
  static constexpr Divisible divisible = Divisible::channelwise;
  static constexpr detail::FusionOf<Dropout> fusion{detail::Fusion::rows};

  double p = 0.5;

  constexpr Shape output_shape(const Shape& input) const {
    detail::require_probability(p);
    return input;
  }

  static constexpr Index flops(const Shape& input) { return input.elements(); }

  static constexpr bool acts_only_in_training = true;
  std::string training_settings() const { return detail::list_settings({{"p", p}}); }

  void list_fields(detail::FieldsOf<Dropout> field) { field("p", p); }

  template <Backend B>
  std::unique_ptr<Stage<B>> make_stage(const StageSetup<B>& setup) const {
    return std::make_unique<detail::DropoutStage<B>>(setup, p);
  }
};

namespace detail {

/// For blocks: one that would drop nothing is left out.
struct DropoutIfAny {
  double p;

  template <class W>
  constexpr Node wire(const W& w, const Node& input) const {
    return p == 0 ? input : w.add(Dropout{p}, input);
  }
};

}  // namespace detail
}  // namespace dlpar
