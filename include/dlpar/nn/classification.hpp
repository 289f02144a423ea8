// What the losses on class numbers share. Each works on any range of the classes, so the logits of
// a split layer are never gathered: workers combine two pairs of numbers for each sample instead.
#pragma once

#include <functional>
#include <limits>

#include <dlpar/nn/loss.hpp>

namespace dlpar::detail {

struct ClassNumberLoss {
  template <class Scalar>
  using Target = Index;
  static constexpr bool takes_split_outputs = true;

  static constexpr Shape target_shape(const Shape& output) {
    if (output.rank() == 1) return {};
    throw ShapeError(text("a loss on class numbers needs a flat output, not ", output));
  }

  static void check_target(const Shape& output, std::span<const Index> label) {
    if (label[0] >= 0 && label[0] < output[0]) return;
    throw Error(text("label ", label[0], " is not a class from 0 to ", output[0] - 1));
  }
};

template <Backend B>
class Logits {
  using T = typename B::Scalar;

 public:
  /// Collective: finds `largest` and `of_label`.
  Logits(B& backend, const LossPass<B, Index>& pass)
      : largest(pass.scratch.subspan(0, pass.samples)),
        of_label(pass.scratch.subspan(pass.samples, pass.samples)),
        sums(pass.scratch.subspan(2 * pass.samples, pass.samples)),
        backend_(backend),
        pass_(pass) {
    constexpr T least = -std::numeric_limits<T>::infinity();
    backend.reduce_rows(pass.outputs.size(), at(), MaxOrNan{}, least, largest);
    backend.for_each(pass.samples, [z = at(), to = of_label, labels = pass.targets,
                                    own = pass.outputs, least](Index n) {
      const bool here = labels[n] >= own.begin && labels[n] < own.end;
      to[n] = here ? z(n, labels[n] - own.begin) : least;
    });
    pass.combine(pass.scratch.first(2 * pass.samples), Combine::max);
  }

  /// A function of a sample and a place among this worker's classes.
  auto at() const {
    return [z = pass_.output, width = pass_.outputs.size()](Index n, Index c) {
      return z[n * width + c];
    };
  }

  /// Collective: sums `term` over all classes into `sums`, and writes the ranks of the labels.
  template <class Term>
  void sum_and_rank(const Term& term) {
    const Values<B> ahead = pass_.scratch.last(pass_.samples);
    // Of equal logits the first comes first, and NaN comes before everything.
    const auto is_ahead = [z = at(), own = of_label, labels = pass_.targets,
                           first = pass_.outputs.begin](Index n, Index c) {
      return static_cast<T>(!(first + c < labels[n] ? z(n, c) < own[n] : z(n, c) <= own[n]));
    };
    backend_.reduce_rows(pass_.outputs.size(), term, std::plus<T>{}, T{}, sums);
    backend_.reduce_rows(pass_.outputs.size(), is_ahead, std::plus<T>{}, T{}, ahead);
    pass_.combine(pass_.scratch.last(2 * pass_.samples), Combine::sum);
    backend_.for_each(pass_.samples, [ahead, top = largest, ranks = pass_.ranks](Index n) {
      ranks[n] = top[n] == top[n] ? ahead[n] : std::numeric_limits<T>::infinity();
    });
  }

  /// Both losses have the derivative p - 1 at the label, and p elsewhere.
  template <class Probability>
  void write_gradient(const Probability& p) {
    backend_.for_each(std::ssize(pass_.gradient),
                      [p, dz = pass_.gradient, scale = pass_.scale, labels = pass_.targets,
                       own = pass_.outputs](Index i) {
                        const Index n = i / own.size();
                        const Index c = i % own.size();
                        dz[i] = scale * (p(n, c) - static_cast<T>(own.begin + c == labels[n]));
                      });
  }

  // For each sample, over all classes.
  Values<B> largest;
  Values<B> of_label;
  Values<B> sums;

 private:
  B& backend_;
  const LossPass<B, Index>& pass_;
};

}  // namespace dlpar::detail
