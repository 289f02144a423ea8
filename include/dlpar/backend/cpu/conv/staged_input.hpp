// The copy of a convolution's input, or of its gradient, that an algorithm works on.
#pragma once

#include <algorithm>

#include <dlpar/backend/cpu/conv/algorithm.hpp>
#include <dlpar/backend/cpu/kernels/relayout.hpp>

namespace dlpar::detail::cpu {

template <class T>
class StagedInput {
  using enum Staging::Input;

 public:
  [[gnu::noinline]] StagedInput(Context<T>& context, const ConvGroup& group, const Staging& staging,
                                Scratch<T>& scratch)
      : context_(context), group_(group), layout_(staging.layout) {
    const auto [height, width] = staging.input;
    if (layout_ == paneled) {
      images_ = Images<T>::paneled(nullptr, staging.images, height, width);
      size_ = panels_in(group.in_channels) * images_.panel_stride;
    } else if (layout_ != borrowed) {
      const Index folded_channels = whole_panels(group.in_channels * group.window.stride.area());
      images_ = Images<T>::dense(nullptr, height, width,
                                 layout_ == folded ? folded_channels : group.in_channels);
      size_ = staging.images * images_.image_stride;
    }
    images_.data = scratch.take(size_);
  }

  /// Needed once before `copy_in`, which leaves the border alone.
  [[gnu::noinline]] void zero() const {
    context_.team.split(size_, [&](Range part, int) {
      std::fill(images_.data + part.begin, images_.data + part.end, T{});
    });
  }

  Images<T> copy_in(Index count, Images<T> caller) const {
    if (layout_ == borrowed) return caller;
    copy(count, caller, true);
    return images_;
  }

  /// For a gradient to be added to, which `copy_out` will take to `target`. It starts from zeros,
  /// or from what is there.
  Images<T> start_sum(Index count, Images<T> target, bool accumulates) const {
    if (layout_ != borrowed) {
      zero();
      return accumulates ? copy_in(count, target) : images_;
    }
    context_.team.split(accumulates ? 0 : count, [&](Range part, int) {
      std::fill(target.from(part.begin).data, target.from(part.end).data, T{});
    });
    return target;
  }

  void copy_out(Index count, Images<T> target) const {
    if (layout_ != borrowed) copy(count, target, false);
  }

 private:
  void copy(Index count, const Images<T>& caller, bool inward) const {
    const Size2 padding = group_.window.padding;
    if (layout_ == paneled) {
      const Images<T> inside = images_.on(images_.at(padding.height, padding.width, 0));
      context_.split_images(count, group_.in_channels, [&](Index image, Range channels) {
        context_.kernels.relayout({group_.image, channels, (inward ? caller : inside).from(image),
                                   (inward ? inside : caller).from(image)});
      });
      return;
    }
    context_.team.split(count * group_.image.height, [&](Range rows, int) {
      for (Index row = rows.begin; row < rows.end; ++row) {
        const Index image = row / group_.image.height;
        const Index y = row % group_.image.height;
        copy_row(caller.from(image).at(y, 0, 0), caller.pixel_stride, images_.from(image),
                 y + padding.height, inward);
      }
    });
  }

  /// Copies as many pixels at once as are adjacent on both sides.
  void copy_row(T* caller, Index caller_stride, Images<T> staged, Index y, bool inward) const {
    const Index channels = group_.in_channels;
    const Index width = group_.image.width;
    // An image that is not folded is one cell wide.
    const Size2 cell =
        layout_ == folded ? group_.window.stride : Size2{1, group_.padded_image().width};
    const Index longest_run = caller_stride == channels ? cell.width : 1;

    T* pixel = staged.at(y / cell.height, group_.window.padding.width / cell.width, 0) +
               y % cell.height * cell.width * channels;
    Index place = group_.window.padding.width % cell.width;
    for (Index x = 0; x < width;) {
      const Index run = std::min({longest_run, cell.width - place, width - x});
      T* const theirs = caller + x * caller_stride;
      T* const ours = pixel + place * channels;
      std::copy_n(inward ? theirs : ours, run * channels, inward ? ours : theirs);
      x += run;
      place += run;
      if (place < cell.width) continue;
      place = 0;
      pixel += staged.pixel_stride;
    }
  }

  Context<T>& context_;
  const ConvGroup& group_;
  Staging::Input layout_;
  Images<T> images_;
  Index size_ = 0;
};

}  // namespace dlpar::detail::cpu
