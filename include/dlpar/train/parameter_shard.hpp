#pragma once

#include <cmath>

#include <string>
#include <utility>
#include <vector>

#include <dlpar/nn/layer.hpp>
#include <dlpar/nn/stage.hpp>
#include <dlpar/tensor/view.hpp>
#include <dlpar/train/update_rule.hpp>

namespace dlpar {

/// A parameter as users see it: whole, and in PyTorch's layout.
struct ParameterInfo {
  std::string name;  ///< As in PyTorch's `Sequential`: "0.weight".
  Shape shape;
  Range local_rows;  ///< The part of the first axis that this worker stores.
};

namespace detail {

/// Which part of a parameter a rank holds, beyond its rows.
struct Holding {
  Index layer = 0;
  /// If other ranks hold the same rows, and so terms of the same gradient: what combines them.
  const Exchange* exchange = nullptr;
  bool only_serves = false;
};

/// One worker's rows of a parameter, with the optimizer's state for the elements that it updates.
template <Backend B>
class ParameterShard final : public GradientSink<B> {
  using T = typename B::Scalar;
  using Array = typename B::template Array<T>;

 public:
  /// Array 0 is the weights, and array 1 + i the optimizer's state i.
  static constexpr int weights = 0;

  ParameterShard(B& backend, const UpdateRule<B>& rule, ParameterInfo info,
                 const ParameterSpec& spec, const Holding& holding, Random random)
      : backend_(backend),
        rule_(rule),
        info_(std::move(info)),
        columns_(spec.shape.without_first().elements()),
        layout_(B::layout(spec.role, spec.shape.with(0, info_.local_rows.size()), spec.groups)),
        holding_(holding),
        served_(replicated() ? holding.exchange->served(layout_.size())
                             : Range{0, layout_.size()}) {
    for (int array = 0; array <= rule.state_count; ++array)
      arrays_.emplace_back(stored(array).size());
    if (spec.fan_in > 0) initialise(1 / std::sqrt(static_cast<double>(spec.fan_in)), random);
  }

  const ParameterInfo& info() const { return info_; }
  Index layer() const { return holding_.layer; }
  Index columns() const { return columns_; }
  bool replicated() const { return holding_.exchange != nullptr; }
  ConstValues<B> values() const { return arrays_[weights].span(); }
  /// Where the backward pass puts it, unless it comes in pieces to `apply`.
  Values<B>& gradient() { return gradient_; }

  Replica replica() const {
    const Buffer held = Buffer::of(arrays_[weights].span());
    Replica copy{layout_.size(), served_, held, holding_.only_serves ? held : held[served_], {}};
    for (int i = 0; i < rule_.state_count; ++i) {
      copy.states.push_back(Buffer::of(arrays_[1 + i].span()));
    }
    return copy;
  }

  /// For a shard that is not replicated.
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
  /// Elements that only other ranks store are zero.
  void read(int array, Range rows, T* host) const {
    const Array plain(rows.size() * columns_);
    for_each_element(array, rows,
                     [from = arrays_[array].span(), to = plain.span()](
                         Index element, Index offset) { to[element] = from[offset]; });
    backend_.read(plain.span(),
                  [&](std::span<const T> all) { std::copy(all.begin(), all.end(), host); });
  }

  void write(int array, Range rows, TensorView<const T> host) {
    const Array plain(rows.size() * columns_);
    backend_.write(plain.span(), [&](std::span<T> all) {
      host.for_each([next = all.data()](T value) mutable { *next++ = value; });
    });
    for_each_element(array, rows,
                     [from = plain.span(), to = arrays_[array].span()](
                         Index element, Index offset) { to[offset] = from[element]; });
  }

 private:
  /// The offsets in the layout that an array holds.
  Range stored(int array) const {
    return array == weights && !holding_.only_serves ? Range{0, layout_.size()} : served_;
  }

  /// Calls `visit(index among the elements of rows, index in the array)` for what is stored here.
  template <class Visit>
  void for_each_element(int array, Range rows, const Visit& visit) const {
    backend_.for_each(
        rows.size() * columns_, [visit, layout = layout_, columns = columns_, held = stored(array),
                                 first = rows.begin - info_.local_rows.begin](Index element) {
          const Index offset = layout.offset(first + element / columns, element % columns);
          if (offset >= held.begin && offset < held.end) visit(element, offset - held.begin);
        });
  }

  void initialise(double bound, Random random) {
    for_each_element(
        weights, info_.local_rows,
        [random, bound = static_cast<T>(bound), first = info_.local_rows.begin * columns_,
         to = arrays_[weights].span()](Index element, Index offset) {
          to[offset] = bound * (2 * random.uniform(first + element) - 1);
        });
  }

  B& backend_;
  const UpdateRule<B>& rule_;
  ParameterInfo info_;
  Index columns_;
  decltype(B::layout({}, {}, 1)) layout_;
  Holding holding_;
  Range served_;
  std::vector<Array> arrays_;
  Values<B> gradient_;
};

}  // namespace detail
}  // namespace dlpar
