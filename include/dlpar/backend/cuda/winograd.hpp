// Winograd's F(7, 3) and F(4, 5), which need about a fifth of the multiplications. Each of the
// three passes spreads two operands to the points, multiplies them there through cuBLAS, and
// gathers the result. The input's gradient is a convolution with the flipped filters.
#pragma once

#include <algorithm>
#include <memory>

#include <dlpar/backend/cuda/context.hpp>
#include <dlpar/backend/cuda/winograd_transform.hpp>

namespace dlpar::detail::gpu {

template <class T, int Outputs, int Taps>
class Winograd final : public ConvAlgorithm {
  static constexpr int side = Outputs + Taps - 1;
  static constexpr Index points = Index{side} * side;
  using Input = WinogradTransform<T, WinogradMatrix::input, side, side>;
  using Filter = WinogradTransform<T, WinogradMatrix::filter, side, Taps>;
  using Output = WinogradTransform<T, WinogradMatrix::output, side, Outputs>;

 public:
  Winograd(Context<T>& context, const ConvProblem& problem)
      : stream_(context.stream),
        blas_(context.blas()),
        inputs_(problem.in_channels * problem.window.stride.area()),
        outputs_(problem.out_channels),
        x_{problem.image, problem.in_channels,   tiles_over(problem.output()),
           Outputs,       problem.window.stride, problem.window.padding},
        w_{problem.window.kernel, problem.in_channels, 1, 0, problem.window.stride},
        y_{problem.output(), outputs_, x_.count, Outputs},
        dx_(tiles_of_input_gradient(problem)),
        dy_{problem.output(), outputs_, dx_.count, Outputs, 1, margin_of_output_gradient(problem)} {
  }

  std::optional<Index> prepare(ConvPass pass, Index samples) override {
    samples_ = samples;
    if (pass == ConvPass::added_input_gradient) return std::nullopt;
    // As on the CPU: the sum over more tiles would take the weights' gradient past 2e-5.
    if (samples * x_.count.area() > 8192) return std::nullopt;
    Carver<T> carver;
    carve(carver, std::max(x_.count.area(), dx_.count.area()));
    const Index bytes = carver.used() * sizeof(T);
    return bytes <= most_work_bytes ? std::optional(bytes) : std::nullopt;
  }

  void run(ConvPass pass, const ConvOperands& at) override {
    if (pass == ConvPass::forward) return forward(at.x, at.w, at.result_of(pass), at.work);
    if (pass == ConvPass::input_gradient)
      return input_gradient(at.y, at.w, at.result_of(pass), at.work);
    weight_gradient(at.x, at.y, at.result_of(pass), at.work);
  }

  std::string name(ConvPass /*pass*/) const override {
    return text("Winograd F(", Outputs, ", ", Taps, ')');
  }

 private:
  void forward(const void* x, const void* w, void* y, void* work) {
    const AtPoints at = carve(work, x_);
    spread<Input>(x_, samples_, x, at.inputs);
    spread<Filter>(w_, outputs_, w, at.filters);
    multiply({at.tiles, outputs_, inputs_, operand<const T>(at.inputs, inputs_),
              operand<const T>(at.filters, inputs_, true), operand<T>(at.outputs, outputs_)});
    gather<Output>(y_, samples_, at.outputs, y);
  }

  void input_gradient(const void* dy, const void* w, void* dx, void* work) {
    const AtPoints at = carve(work, dx_);
    Tiles flipped = w_;
    flipped.flipped = true;
    spread<Input>(dy_, samples_, dy, at.outputs);
    spread<Filter>(flipped, outputs_, w, at.filters);
    multiply({at.tiles, inputs_, outputs_, operand<const T>(at.outputs, outputs_),
              operand<const T>(at.filters, inputs_), operand<T>(at.inputs, inputs_)});
    gather<Output>(dx_, samples_, at.inputs, dx);
  }

  void weight_gradient(const void* x, const void* dy, void* dw, void* work) {
    const AtPoints at = carve(work, x_);
    spread<Input>(x_, samples_, x, at.inputs);
    spread<Output>(y_, samples_, dy, at.outputs);
    multiply({outputs_, inputs_, at.tiles, operand<const T>(at.outputs, outputs_, true),
              operand<const T>(at.inputs, inputs_), operand<T>(at.filters, inputs_)});
    gather<Filter>(w_, outputs_, at.filters, dw);
  }

  struct AtPoints {
    Index tiles;
    DeviceSpan<T> inputs;
    DeviceSpan<T> filters;
    DeviceSpan<T> outputs;
  };

  static Size2 tiles_over(Size2 size) {
    return {ceil_div(size.height, Outputs), ceil_div(size.width, Outputs)};
  }

  /// They start at the first block that is not all padding.
  static Tiles tiles_of_input_gradient(const ConvProblem& problem) {
    const Size2 fold = problem.window.stride;
    const Size2 padding{problem.window.padding.height % fold.height,
                        problem.window.padding.width % fold.width};
    const Size2 blocks{ceil_div(padding.height + problem.image.height, fold.height),
                       ceil_div(padding.width + problem.image.width, fold.width)};
    return {problem.image, problem.in_channels, tiles_over(blocks), Outputs, fold, padding};
  }

  static Size2 margin_of_output_gradient(const ConvProblem& problem) {
    const Window& window = problem.window;
    return {Taps - 1 - window.padding.height / window.stride.height,
            Taps - 1 - window.padding.width / window.stride.width};
  }

  AtPoints carve(Carver<T>& carver, Index tiles_of_image) const {
    const Index tiles = samples_ * tiles_of_image;
    return {tiles, carver.take(points * tiles * inputs_), carver.take(points * outputs_ * inputs_),
            carver.take(points * tiles * outputs_)};
  }

  AtPoints carve(void* work, const Tiles& tiles) const {
    Carver<T> carver(DeviceSpan<T>(static_cast<T*>(work), most_work_bytes / sizeof(T)));
    return carve(carver, tiles.count.area());
  }

  template <class U>
  static Operand<U> operand(DeviceSpan<T> values, Index columns, bool transposed = false) {
    return {values.data(), columns, transposed, std::ssize(values) / points};
  }

  void multiply(Product<T> product) {
    product.groups = points;
    product.exact = true;  // The transforms would magnify the rounding of TF32.
    blas_.multiply(product);
  }

  static std::size_t size_of(const Tiles& tiles, Index images) {
    return images * tiles.image.area() * tiles.channels;
  }

  template <class Transform>
  void spread(const Tiles& tiles, Index images, const void* from, DeviceSpan<T> to) {
    const DeviceSpan<const T> values(static_cast<const T*>(from), size_of(tiles, images));
    stream_.for_each_cell(tiles.cells(images), typename Transform::Spread{tiles, values, to});
  }

  template <class Transform>
  void gather(const Tiles& tiles, Index images, DeviceSpan<const T> from, void* to) {
    const DeviceSpan<T> values(static_cast<T*>(to), size_of(tiles, images));
    stream_.for_each_cell(tiles.cells(images), typename Transform::Gather{tiles, from, values});
  }

  Stream& stream_;
  Blas& blas_;
  Index inputs_;  // channels, when folded
  Index outputs_;
  Tiles x_;
  Tiles w_;
  Tiles y_;
  Tiles dx_;
  Tiles dy_;  // as the input of the convolution that gives dx
  Index samples_ = 0;
};

/// Null if neither applies.
template <class T>
std::unique_ptr<ConvAlgorithm> make_winograd(Context<T>& context, const ConvProblem& problem) {
  const Window& window = problem.window;
  if (problem.groups != 1 || window.dilation != 1) return nullptr;
  const Size2 taps{ceil_div(window.kernel.height, window.stride.height),
                   ceil_div(window.kernel.width, window.stride.width)};
  if (taps == 3) return std::make_unique<Winograd<T, 7, 3>>(context, problem);
  if (taps == 5) return std::make_unique<Winograd<T, 4, 5>>(context, problem);
  return nullptr;
}

}  // namespace dlpar::detail::gpu
