// Groups of only a few outputs would leave most of each vector idle. So neighbouring groups are
// bundled into one that fills a panel, with weights that are zero between different groups.
#pragma once

#include <algorithm>

#include <dlpar/backend/cpu/conv/algorithm.hpp>

namespace dlpar::detail::cpu {

template <class T>
class GroupBundle {
 public:
  explicit GroupBundle(const ConvProblem& problem)
      : inputs_(problem.in_channels / problem.groups),
        outputs_(problem.out_channels / problem.groups),
        taps_(problem.window.kernel.area()) {
    for (Index groups = 2; groups * outputs_ <= panel_width; ++groups) {
      if (problem.groups % groups == 0) groups_ = groups;
    }
  }

  /// In a bundle. If it is 1, weights and gradients are used where they lie.
  Index groups() const { return groups_; }

  void claim(Scratch<T>& scratch) {
    if (groups_ == 1) return;
    weights_ = scratch.take(size());
    gradient_ = scratch.take(size());
  }

  /// The weights of the bundle whose first group's are at `weights`.
  const T* join(const T* weights) const {
    if (groups_ == 1 || weights == nullptr) return weights;
    std::fill_n(weights_, size(), T{});
    for_each_row([&](Index apart, Index joined) {
      std::copy_n(weights + apart, outputs_, weights_ + joined);
    });
    return weights_;
  }

  /// Where to compute the gradient that `split` will take to `gradient`.
  T* room_for(T* gradient) const {
    return groups_ == 1 || gradient == nullptr ? gradient : gradient_;
  }

  void split(T* gradient) const {
    if (groups_ == 1 || gradient == nullptr) return;
    std::fill_n(gradient, size(), T{});
    for_each_row([&](Index apart, Index joined) {
      std::copy_n(gradient_ + joined, outputs_, gradient + apart);
    });
  }

 private:
  /// Apart or joined: each group has a panel to itself, or all share one as many times as deep.
  Index size() const { return groups_ * taps_ * inputs_ * panel_width; }

  void for_each_row(FunctionRef<void(Index apart, Index joined)> task) const {
    Index apart = 0;
    for (Index group = 0; group < groups_; ++group) {
      for (Index tap = 0; tap < taps_; ++tap) {
        for (Index input = 0; input < inputs_; ++input, apart += panel_width) {
          task(apart, ((tap * groups_ + group) * inputs_ + input) * panel_width + group * outputs_);
        }
      }
    }
  }

  Index inputs_;  // of one group
  Index outputs_;
  Index taps_;
  Index groups_ = 1;
  T* weights_ = nullptr;
  T* gradient_ = nullptr;
};

}  // namespace dlpar::detail::cpu
