// A convolution as products with a matrix of patches, [output pixel][group][tap][input channel],
// which is made for a few images at a time. Of a pointwise one, the images are that matrix.
#pragma once

#include <algorithm>

#include <dlpar/backend/cuda/context.hpp>
#include <dlpar/backend/cuda/sliding.hpp>

namespace dlpar::detail::gpu {

struct Patches {
  Sliding sliding;
  Index group_channels;
  Divisor by_channels = Divisor(group_channels);
  Divisor by_depth = Divisor(depth());
  Divisor by_kernel_width = Divisor(sliding.across.taps);

  DLPAR_HOST_DEVICE Index depth() const { return sliding.taps() * group_channels; }
  DLPAR_HOST_DEVICE Index width() const { return sliding.taps() * sliding.channels; }
};

template <class Stored>
struct Unfold {
  Patches shape;
  DeviceSpan<const Stored> images;
  DeviceSpan<Stored> patches;

  DLPAR_HOST_DEVICE void operator()(Cell cell) const {
    const Division group = shape.by_depth.divide(cell.column);
    const Division tap = shape.by_channels.divide(group.remainder);
    const Division place = shape.by_kernel_width.divide(tap.quotient);
    const Index pixel = shape.sliding.under(cell, static_cast<int>(place.quotient),
                                            static_cast<int>(place.remainder));
    const Index channel = group.quotient * shape.group_channels + tap.remainder;
    patches[cell.index] = pixel >= 0 ? images[pixel * shape.sliding.channels + channel] : Stored{};
  }
};

/// The adjoint of `Unfold`.
template <class T, class Stored>
struct Fold {
  Patches shape;
  DeviceSpan<const Stored> patches;
  DeviceSpan<Stored> images;
  bool adds;

  DLPAR_HOST_DEVICE void operator()(Cell in) const {
    const Division group = shape.by_channels.divide(in.column);
    const Index column = group.quotient * shape.depth() + group.remainder;
    T sum = adds ? T{images[in.index]} : T{};
    shape.sliding.for_each_output(in, [&](Index pixel, int tap) {
      sum += patches[pixel * shape.width() + column + tap * shape.group_channels];
    });
    images[in.index] = sum;
  }
};

inline bool is_pointwise(const Window& window) {
  return window.kernel == 1 && window.stride == 1 && window.padding == 0;
}

template <class T, class Stored>
class Im2col final : public ConvAlgorithm {
 public:
  Im2col(Context<T>& context, const ConvProblem& problem)
      : stream_(context.stream),
        blas_(context.blas()),
        shape_{{problem.window, problem.image, problem.in_channels},
               problem.in_channels / problem.groups},
        groups_(problem.groups),
        outputs_(problem.out_channels / problem.groups),
        unfolds_(!is_pointwise(problem.window)) {}

  std::optional<Index> prepare(ConvPass /*pass*/, Index samples) override {
    samples_ = samples;
    const Index per_image = pixels(1) * shape_.width();
    at_once_ = even_length(
        samples, std::max<Index>((unfolds_ ? most_elements : most_in_launch) / per_image, 1));
    return unfolds_ ? at_once_ * per_image * sizeof(Stored) : 0;
  }

  void run(ConvPass pass, const ConvOperands& at) override {
    for (Index first = 0; first < samples_; first += at_once_) {
      const Range images = piece(first, at_once_, samples_);
      const Index rows = pixels(images.size());
      if (pass == ConvPass::forward) {
        blas_.multiply<Stored>({rows, outputs_, shape_.depth(), unfold(at, images),
                                weights<const Stored>(at.w, true),
                                results<Stored>(at.result_of(pass), images), false, groups_});
      } else if (pass == ConvPass::weight_gradient) {
        blas_.multiply<Stored, T>({outputs_, shape_.depth(), rows,
                                   results<const Stored>(at.y, images, true), unfold(at, images),
                                   weights<T>(at.result_of(pass)), first > 0, groups_});
      } else {
        fold(at, images, inputs<Stored>(at.result_of(pass), images),
             pass == ConvPass::added_input_gradient);
      }
    }
  }

  std::string name(ConvPass /*pass*/) const override { return unfolds_ ? "im2col" : "cuBLAS"; }

 private:
  static constexpr Index most_elements = Index{8} << 20;

  template <class U>
  using Untyped = std::conditional_t<std::is_const_v<U>, const void*, void*>;

  Index pixels(Index images) const { return images * shape_.sliding.outputs(1).rows; }
  DeviceSpan<Stored> all_patches(void* work, Range images) const {
    return DeviceSpan<Stored>(static_cast<Stored*>(work), pixels(images.size()) * shape_.width());
  }
  template <class U>
  DeviceSpan<U> inputs(Untyped<U> all, Range images) const {
    const Index size = shape_.sliding.inputs(1).size();
    return DeviceSpan<U>(static_cast<U*>(all) + images.begin * size, images.size() * size);
  }
  template <class U>
  Operand<U> patches(Untyped<U> all) const {
    return {static_cast<U*>(all), shape_.width(), false, shape_.depth()};
  }
  template <class U>
  Operand<U> weights(Untyped<U> all, bool transposed = false) const {
    return {static_cast<U*>(all), shape_.depth(), transposed, outputs_ * shape_.depth()};
  }
  template <class U>
  Operand<U> results(Untyped<U> all, Range images, bool transposed = false) const {
    return {static_cast<U*>(all) + pixels(images.begin) * groups_ * outputs_, groups_ * outputs_,
            transposed, outputs_};
  }

  Operand<const Stored> unfold(const ConvOperands& at, Range images) {
    const DeviceSpan<const Stored> x = inputs<const Stored>(at.x, images);
    if (!unfolds_) return patches<const Stored>(x.data());
    stream_.for_each_cell({images.size(), pixels(1), shape_.width()},
                          Unfold<Stored>{shape_, x, all_patches(at.work, images)});
    return patches<const Stored>(at.work);
  }

  void fold(const ConvOperands& at, Range images, DeviceSpan<Stored> dx, bool adds) {
    void* const into = unfolds_ ? at.work : dx.data();
    blas_.multiply<Stored>({pixels(images.size()), shape_.depth(), outputs_,
                            results<const Stored>(at.y, images), weights<const Stored>(at.w),
                            patches<Stored>(into), adds && !unfolds_, groups_});
    if (unfolds_)
      stream_.for_each_cell(shape_.sliding.inputs(images.size()),
                            Fold<T, Stored>{shape_, all_patches(at.work, images), dx, adds});
  }

  Stream& stream_;
  Blas& blas_;
  Patches shape_;
  Index groups_;
  Index outputs_;  // of a group
  bool unfolds_;
  Index samples_ = 0;
  Index at_once_ = 1;
};

}  // namespace dlpar::detail::gpu
