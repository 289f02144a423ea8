// Along each axis, upsampling is a product with a band matrix, and its gradient one with the
// transpose of that.
#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include <dlpar/core/settings.hpp>
#include <dlpar/graph/layer.hpp>
#include <dlpar/graph/stage.hpp>

namespace dlpar {

enum class UpsampleMode : std::uint8_t { nearest, bilinear };

namespace detail {

/// For each row of a matrix, the columns that are not zero.
struct Tap {
  Index place;
  double weight;
};
using BandRows = std::vector<std::vector<Tap>>;

inline BandRows interpolation(Index from, Index to, UpsampleMode mode, bool align_corners) {
  BandRows rows(to);
  for (Index i = 0; i < to; ++i) {
    // In whole numbers, so that no rounding picks another pixel.
    const Index unit = align_corners ? std::max<Index>(to - 1, 1) : 2 * to;
    const Index source = mode == UpsampleMode::nearest ? i * from / to * unit
                         : align_corners
                             ? i * (from - 1)
                             : std::clamp<Index>((2 * i + 1) * from - to, 0, (from - 1) * unit);
    const double past = static_cast<double>(source % unit) / static_cast<double>(unit);
    rows[i].push_back({source / unit, 1 - past});
    if (past > 0) rows[i].push_back({source / unit + 1, past});
  }
  return rows;
}

inline BandRows transposed(const BandRows& rows, Index columns) {
  BandRows result(columns);
  for (Index i = 0; i < std::ssize(rows); ++i) {
    for (const Tap& tap : rows[i]) result[tap.place].push_back({i, tap.weight});
  }
  return result;
}

/// Such a matrix in a back end's memory, with equally many taps in each row.
template <Backend B>
class Band {
  using T = typename B::Scalar;

 public:
  Band(B& backend, const BandRows& rows, Index columns)
      : backend_(backend), rows_(std::ssize(rows)), columns_(columns) {
    for (const std::vector<Tap>& row : rows) taps_ = std::max(taps_, std::ssize(row));
    if (taps_ > 2) taps_ = round_up(taps_, 4);
    places_ = backend.template allocate<Index>(rows_ * taps_);
    weights_ = backend.template allocate<T>(rows_ * taps_);
    const auto tap = [&](Index i) {
      const std::vector<Tap>& row = rows[i / taps_];
      return i % taps_ < std::ssize(row) ? row[i % taps_] : Tap{row.empty() ? 0 : row[0].place, 0};
    };
    backend.write(places_.span(), [&](std::span<Index> places) {
      for (Index i = 0; i < std::ssize(places); ++i) places[i] = tap(i).place;
    });
    backend.write(weights_.span(), [&](std::span<T> weights) {
      for (Index i = 0; i < std::ssize(weights); ++i) weights[i] = static_cast<T>(tap(i).weight);
    });
  }

  /// To each of `count` matrices of that `width`, from the left.
  void apply(Index count, Index width, ConstValues<B> from, Values<B> to) const {
    const Stack stack{count, rows_, width};
    Operands own{places_.span(), weights_.span(), taps_, columns_, width, from, to};
    if (taps_ == 1) return backend_.for_each_cell(stack, Blend<1, false>{own});
    if (taps_ == 2) return backend_.for_each_cell(stack, Blend<2, false>{own});
    backend_.for_each_cell(stack, Blend<4, false>{own});
    for (own.first = 4; own.first < taps_; own.first += 4)
      backend_.for_each_cell(stack, Blend<4, true>{own});
  }

  struct Operands {
    typename B::template Span<const Index> places;
    ConstValues<B> weights;
    Index taps;
    Index columns;
    Index width;
    ConstValues<B> from;
    Values<B> to;
    Index first = 0;
  };

  template <int Taps, bool Adds>
  struct Blend : Operands {
    DLPAR_HOST_DEVICE T term(Cell c, Index k) const {
      const Index tap = c.row * this->taps + this->first + k;
      return this->weights[tap] *
             this->from[(c.matrix * this->columns + this->places[tap]) * this->width + c.column];
    }
    DLPAR_HOST_DEVICE void operator()(Cell c) const {
      T sum = term(c, 0);
      if constexpr (Taps > 1) sum += term(c, 1);
      if constexpr (Taps > 2) sum += term(c, 2) + term(c, 3);
      this->to[c.index] = Adds ? this->to[c.index] + sum : sum;
    }
  };

 private:
  B& backend_;
  Index rows_;
  Index columns_;
  Index taps_ = 1;
  typename B::template Array<Index> places_;
  typename B::template Array<T> weights_;
};

template <Backend B>
class UpsampleStage final : public Stage<B> {
 public:
  UpsampleStage(const StageSetup<B>& setup, const BandRows& down, const BandRows& across)
      : small_(image_size(setup.input)),
        large_{std::ssize(down), std::ssize(across)},
        channels_(setup.inputs.size()),
        at_once_(
            std::max<Index>(setup.backend.elements_at_once() / (small_.area() * channels_), 1)),
        down_(setup.backend, down, small_.height),
        across_(setup.backend, across, small_.width),
        down_back_(setup.backend, transposed(down, small_.height), large_.height),
        across_back_(setup.backend, transposed(across, small_.width), large_.width) {}

  Needs prepare(const Workload& workload) override {
    const Index widened =
        std::min(workload.samples, at_once_) * small_.height * large_.width * channels_;
    return {0, widened, widened, false, false};
  }

  void forward(const Pass<B>& pass) override {
    for (Index first = 0; first < pass.samples; first += at_once_) {
      const Index count = std::min(at_once_, pass.samples - first);
      across_.apply(count * small_.height, channels_,
                    pass.input.subspan(first * small_.area() * channels_), pass.scratch);
      down_.apply(count, large_.width * channels_, pass.scratch,
                  pass.output.subspan(first * large_.area() * channels_));
    }
  }

  void backward(const Pass<B>& pass) override {
    for (Index first = 0; first < pass.samples; first += at_once_) {
      const Index count = std::min(at_once_, pass.samples - first);
      down_back_.apply(count, large_.width * channels_,
                       pass.output_gradient.subspan(first * large_.area() * channels_),
                       pass.scratch);
      across_back_.apply(count * small_.height, channels_, pass.scratch,
                         pass.input_gradient.subspan(first * small_.area() * channels_));
    }
  }

 private:
  Size2 small_;
  Size2 large_;
  Index channels_;
  Index at_once_;  // samples, so that what lies between the two products stays in cache
  Band<B> down_;
  Band<B> across_;
  Band<B> down_back_;
  Band<B> across_back_;
};

}  // namespace detail

/// PyTorch's `Upsample`, on images.
struct Upsample {
  static constexpr std::string_view name = "Upsample";
  static constexpr Divisible divisible = Divisible::channelwise;

  Size2 scale_factor = 2;
  UpsampleMode mode = UpsampleMode::nearest;
  bool align_corners = false;
  Size2 size = 0;  ///< Of the output, in place of `scale_factor`.

  constexpr Shape output_shape(const Shape& input) const {
    constexpr Index most = Index{1} << 20;
    const Size2 image = detail::image_size(input);
    const Size2 given = size == 0 ? scale_factor : size;
    if (std::min(given.height, given.width) < 1)
      throw ShapeError("scale_factor or size must be positive");
    if (align_corners && mode == UpsampleMode::nearest)
      throw ShapeError("align_corners needs the bilinear mode");
    const Size2 unit = size == 0 ? image : 1;
    if (given.height > most / unit.height || given.width > most / unit.width ||
        std::max(image.height, image.width) > most)
      throw ShapeError("a side may have up to 2^20 pixels");
    return {input[0], given.height * unit.height, given.width * unit.width};
  }

  constexpr Index flops(const Shape& input) const {
    return (mode == UpsampleMode::nearest ? 1 : 5) * output_shape(input).elements();
  }

  std::string settings() const {
    return detail::list_settings(
        {{size == 0 ? "scale_factor" : "size", size == 0 ? scale_factor : size},
         {"bilinear", mode == UpsampleMode::bilinear},
         {"align_corners", align_corners}});
  }

  void list_fields(detail::FieldsOf<Upsample> field) {
    std::string word = mode == UpsampleMode::nearest ? "nearest" : "bilinear";
    field("scale_factor", scale_factor)("mode", word)("align_corners", align_corners)("size", size);
    if (word != "nearest" && word != "bilinear")
      throw ShapeError("its mode must be nearest or bilinear");
    mode = word == "nearest" ? UpsampleMode::nearest : UpsampleMode::bilinear;
  }

  template <Backend B>
  std::unique_ptr<Stage<B>> make_stage(const StageSetup<B>& setup) const {
    const Shape output = output_shape(setup.input);
    const auto along = [&](int axis) {
      return detail::interpolation(setup.input[axis], output[axis], mode, align_corners);
    };
    return std::make_unique<detail::UpsampleStage<B>>(setup, along(1), along(2));
  }
};

}  // namespace dlpar
