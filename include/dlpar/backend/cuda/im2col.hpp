// A convolution as products with a matrix of patches, [output pixel][group][tap][input channel],
// which is made for a few images at a time.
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

template <class T>
struct Unfold {
  Patches shape;
  DeviceSpan<const T> images;
  DeviceSpan<T> patches;

  DLPAR_HOST_DEVICE void operator()(Cell cell) const {
    const Division group = shape.by_depth.divide(cell.column);
    const Division tap = shape.by_channels.divide(group.remainder);
    const Division place = shape.by_kernel_width.divide(tap.quotient);
    const Index pixel = shape.sliding.under(cell, static_cast<int>(place.quotient),
                                            static_cast<int>(place.remainder));
    const Index channel = group.quotient * shape.group_channels + tap.remainder;
    patches[cell.index] = pixel >= 0 ? images[pixel * shape.sliding.channels + channel] : T{};
  }
};

/// The adjoint of `Unfold`.
template <class T>
struct Fold {
  Patches shape;
  DeviceSpan<const T> patches;
  DeviceSpan<T> images;

  DLPAR_HOST_DEVICE void operator()(Cell in) const {
    const Division group = shape.by_channels.divide(in.column);
    const Index column = group.quotient * shape.depth() + group.remainder;
    T sum = 0;
    shape.sliding.for_each_output(in, [&](Index pixel, int tap) {
      sum += patches[pixel * shape.width() + column + tap * shape.group_channels];
    });
    images[in.index] = sum;
  }
};

template <class T>
class Im2col final : public ConvAlgorithm {
 public:
  Im2col(Context<T>& context, const ConvProblem& problem)
      : stream_(context.stream),
        blas_(context.blas()),
        shape_{{problem.window, problem.image, problem.in_channels},
               problem.in_channels / problem.groups},
        groups_(problem.groups),
        outputs_(problem.out_channels / problem.groups) {}

  std::optional<Index> prepare(Index samples) override {
    samples_ = samples;
    const Index per_image = pixels(1) * shape_.width();
    at_once_ = even_length(samples, std::max<Index>(most_elements / per_image, 1));
    return at_once_ * per_image * sizeof(T);
  }

  void forward(const void* x, const void* w, void* y, void* work) override {
    for (Index first = 0; first < samples_; first += at_once_) {
      const Range images = piece(first, at_once_, samples_);
      unfold(x, images, work);
      blas_.multiply<T>({pixels(images.size()), outputs_, shape_.depth(), patches<const T>(work),
                         weights<const T>(w, true), results<T>(y, images), false, groups_});
    }
  }

  void input_gradient(const void* dy, const void* w, void* dx, void* work) override {
    for (Index first = 0; first < samples_; first += at_once_) {
      const Range images = piece(first, at_once_, samples_);
      blas_.multiply<T>({pixels(images.size()), shape_.depth(), outputs_,
                         results<const T>(dy, images), weights<const T>(w), patches<T>(work), false,
                         groups_});
      stream_.for_each_cell(shape_.sliding.inputs(images.size()),
                            Fold<T>{shape_, all_patches(work, images), inputs<T>(dx, images)});
    }
  }

  void weight_gradient(const void* x, const void* dy, void* dw, void* work) override {
    for (Index first = 0; first < samples_; first += at_once_) {
      const Range images = piece(first, at_once_, samples_);
      unfold(x, images, work);
      blas_.multiply<T>({outputs_, shape_.depth(), pixels(images.size()),
                         results<const T>(dy, images, true), patches<const T>(work), weights<T>(dw),
                         first > 0, groups_});
    }
  }

 private:
  static constexpr Index most_elements = Index{8} << 20;

  template <class U>
  using Untyped = std::conditional_t<std::is_const_v<U>, const void*, void*>;

  Index pixels(Index images) const { return images * shape_.sliding.outputs(1).rows; }

  DeviceSpan<T> all_patches(void* work, Range images) const {
    return DeviceSpan<T>(static_cast<T*>(work), pixels(images.size()) * shape_.width());
  }

  template <class U>
  DeviceSpan<U> inputs(Untyped<U> all, Range images) const {
    const Index size = shape_.sliding.inputs(1).size();
    return DeviceSpan<U>(static_cast<U*>(all) + images.begin * size, images.size() * size);
  }

  template <class U>
  Operand<U> patches(void* work) const {
    return {static_cast<U*>(work), shape_.width(), false, shape_.depth()};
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

  void unfold(const void* x, Range images, void* work) {
    stream_.for_each_cell({images.size(), pixels(1), shape_.width()},
                          Unfold<T>{shape_, inputs<const T>(x, images), all_patches(work, images)});
  }

  Stream& stream_;
  Blas& blas_;
  Patches shape_;
  Index groups_;
  Index outputs_;  // of a group
  Index samples_ = 0;
  Index at_once_ = 1;
};

}  // namespace dlpar::detail::gpu
