#pragma once

#include <cmath>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include <dlpar/nn/layer.hpp>
#include <dlpar/nn/stage.hpp>
#include <dlpar/optim/optimizer.hpp>
#include <dlpar/tensor/view.hpp>

namespace dlpar {

/// A parameter as users see it: whole, and in PyTorch's layout.
struct ParameterInfo {
  std::string name;  ///< As in PyTorch's `Sequential`: "0.weight".
  Shape shape;
  Range local_rows;  ///< The part of the first axis that this worker stores.
};

namespace detail {

/// An optimizer without its type, and the step that it is taking.
template <Backend B>
struct UpdateRule {
  template <OptimizerFor<B> O>
  explicit UpdateRule(const O& optimizer)
      : state_count(optimizer.state_count()),
        update(
            [optimizer](B& backend, const Update<B>& piece) { optimizer.update(backend, piece); }) {
    if constexpr (requires { optimizer.validate(); }) optimizer.validate();
    if (state_count < 0 || state_count > max_optimizer_states) {
      throw Error(text("an optimizer may have up to ", max_optimizer_states, " states"));
    }
  }

  int state_count;
  std::function<void(B&, const Update<B>&)> update;
  double lr_factor = 1;
};

/// One worker's rows of a parameter, with the optimizer's state for them.
template <Backend B>
class ParameterShard final : public GradientSink<B> {
  using T = typename B::Scalar;
  using Array = typename B::template Array<T>;

 public:
  /// Array 0 is the weights, and array 1 + i the optimizer's state i.
  static constexpr int weights = 0;

  ParameterShard(B& backend, const UpdateRule<B>& rule, ParameterInfo info,
                 const ParameterSpec& spec, bool replicated, Random random)
      : backend_(backend),
        rule_(rule),
        info_(std::move(info)),
        columns_(spec.shape.without_first().elements()),
        layout_(B::layout(spec.role, spec.shape.with(0, info_.local_rows.size()), spec.groups)),
        replicated_(replicated) {
    for (int array = 0; array <= rule.state_count; ++array) arrays_.emplace_back(layout_.size());
    if (spec.fan_in > 0) initialise(1 / std::sqrt(static_cast<double>(spec.fan_in)), random);
  }

  const ParameterInfo& info() const { return info_; }
  Index columns() const { return columns_; }
  /// Whether other workers hold the same rows, and so terms of the same gradient.
  bool replicated() const { return replicated_; }
  ConstValues<B> values() const { return arrays_[weights].span(); }

  void apply(Index offset, ConstValues<B> gradient) override {
    const auto part = [&](int array) {
      return arrays_[array].span().subspan(offset, gradient.size());
    };
    Update<B> piece{.weights = part(weights), .gradient = gradient, .lr_factor = rule_.lr_factor};
    for (int state = 0; state < rule_.state_count; ++state) piece.state[state] = part(1 + state);
    rule_.update(backend_, piece);
  }

  ConstValues<B> worth_prefetching() const override {
    return rule_.state_count > 0 ? arrays_[1].span() : Values<B>{};
  }

  /// Copies local `rows`, numbered as in the whole parameter, to the host in logical order.
  void read(int array, Range rows, T* host) const {
    const Array plain(rows.size() * columns_);
    for_each_element(rows, [from = arrays_[array].span(), to = plain.span()](
                               Index element, Index offset) { to[element] = from[offset]; });
    backend_.read(plain.span(),
                  [&](std::span<const T> all) { std::copy(all.begin(), all.end(), host); });
  }

  void write(int array, Range rows, TensorView<const T> host) {
    const Array plain(rows.size() * columns_);
    backend_.write(plain.span(), [&](std::span<T> all) {
      host.for_each([next = all.data()](T value) mutable { *next++ = value; });
    });
    for_each_element(rows, [from = plain.span(), to = arrays_[array].span()](
                               Index element, Index offset) { to[offset] = from[element]; });
  }

 private:
  /// Calls `visit(index among the elements of rows, offset in the layout)`.
  template <class Visit>
  void for_each_element(Range rows, const Visit& visit) const {
    backend_.for_each(rows.size() * columns_,
                      [visit, layout = layout_, columns = columns_,
                       first = rows.begin - info_.local_rows.begin](Index element) {
                        visit(element, layout.offset(first + element / columns, element % columns));
                      });
  }

  void initialise(double bound, Random random) {
    for_each_element(info_.local_rows, [random, bound = static_cast<T>(bound),
                                        first = info_.local_rows.begin * columns_,
                                        to = arrays_[weights].span()](Index element, Index offset) {
      to[offset] = bound * (2 * random.uniform(first + element) - 1);
    });
  }

  B& backend_;
  const UpdateRule<B>& rule_;
  ParameterInfo info_;
  Index columns_;
  decltype(B::layout({}, {}, 1)) layout_;
  std::vector<Array> arrays_;
  bool replicated_;
};

}  // namespace detail
}  // namespace dlpar
