#pragma once

#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include <dlpar/backend/stored_elements.hpp>
#include <dlpar/graph/layer.hpp>
#include <dlpar/graph/stage.hpp>
#include <dlpar/tensor/view.hpp>
#include <dlpar/train/peers.hpp>
#include <dlpar/train/update_rule.hpp>

namespace dlpar {

/// A parameter as users see it: whole, and in PyTorch's layout.
struct ParameterInfo {
  std::string name;  ///< As in PyTorch's `Sequential`: "0.weight".
  Shape shape;
  Range local_rows;     ///< The part of the first axis that this worker stores.
  Range local_columns;  ///< And of the other axes, flattened.
  bool trained = true;  ///< By the optimizer: it is neither frozen nor a running statistic.
};

namespace detail {

struct Holding {
  Index layer = 0;
  Replication* replication = nullptr;  ///< Null if no other rank holds the same part.
  bool split = false;                  ///< Other ranks hold other parts.
  bool only_serves = false;
  bool decays = true;
};

/// One worker's block of a parameter, with the optimizer's state for the elements that it updates.
template <Backend B>
class ParameterShard {
  using T = typename B::Scalar;
  using Array = typename B::template Array<T>;
  using Layout = decltype(B::layout({}, {}, 1));

 public:
  /// Array 0 is the weights, and array 1 + i the optimizer's state i.
  static constexpr int weights = 0;

  ParameterShard(B& backend, int states, ParameterInfo info, const ParameterSpec& spec,
                 const Holding& holding, Random random)
      : backend_(backend),
        info_(std::move(info)),
        role_(spec.role),
        columns_(spec.shape.without_first().elements()),
        layout_(local_layout(spec)),
        holding_(holding),
        served_(elements_to_serve()) {
    for (int array = 0; array <= states; ++array)
      arrays_.push_back(backend.template allocate<T>(stored(array).size()));
    if (spec.fan_in > 0 || spec.variance > 0 || spec.initial != 0) initialise(spec, random);
  }

  const ParameterInfo& info() const { return info_; }
  const Holding& holding() const { return holding_; }
  ParameterRole role() const { return role_; }
  /// In the layout.
  Index size() const { return layout_.size(); }
  Range served() const { return served_; }
  Values<B> values() const { return arrays_[weights].span(); }
  ConstValues<B> first_state() const {
    return arrays_.size() > 1 ? arrays_[1].span() : Values<B>{};
  }
  Values<B> served_weights() const { return served_part(arrays_[weights].span()); }

  Index scalars_held() const {
    return stored(weights).size() + (std::ssize(arrays_) - 1) * served_.size();
  }

  /// The offsets in the layout that an array holds. A gradient is stored like the weights.
  Range stored(int array) const {
    return array == weights && !holding_.only_serves ? Range{0, size()} : served_;
  }

  Values<B> served_part(Values<B> like_weights) const {
    return like_weights.subspan(served_.begin - stored(weights).begin, served_.size());
  }

  Replica replica() const {
    Replica copy{size(),
                 is_bias(),
                 holding_.decays,
                 Buffer::of(arrays_[weights].span()),
                 Buffer::of(served_weights()),
                 {}};
    for (std::size_t i = 1; i < arrays_.size(); ++i)
      copy.states.push_back(Buffer::of(arrays_[i].span()));
    return copy;
  }

  /// Updates the served elements from `offset` on, and spoils `gradient`.
  void update(BackendArithmetic<B>& arithmetic, Index offset, Values<B> gradient, const Pace& pace,
              const Norms& norms = {}) {
    if (pace.gradient_scale != 1) arithmetic.scale(Buffer::of(gradient), pace.gradient_scale);
    Update<B> piece{served_weights().subspan(offset, gradient.size()),
                    gradient,
                    {},
                    pace.lr_factor,
                    pace.step,
                    is_bias(),
                    holding_.decays ? pace.decay_factor : 0,
                    norms};
    for (std::size_t i = 1; i < arrays_.size(); ++i) {
      piece.state[i - 1] = arrays_[i].span().subspan(offset, gradient.size());
    }
    arithmetic.rule.update(arithmetic.backend, piece);
  }

  /// Copies whole `rows`, which are among the local ones, to the host in logical order. Elements
  /// that only other ranks store are zero.
  void read(int array, Range rows, T* host) const {
    const Array plain = backend_.template allocate<T>(rows.size() * columns_);
    for_each_element(array, rows, UnpackElement<B>{arrays_[array].span(), plain.span()});
    backend_.read(plain.span(),
                  [&](std::span<const T> all) { std::copy(all.begin(), all.end(), host); });
  }

  void write(int array, Range rows, TensorView<const T> host) {
    const Array plain = backend_.template allocate<T>(rows.size() * columns_);
    backend_.write(plain.span(), [&](std::span<T> all) {
      host.for_each([next = all.data()](T value) mutable { *next++ = value; });
    });
    for_each_element(array, rows, PackElement<B>{plain.span(), arrays_[array].span()});
  }

  Parameter<B>* view = nullptr;  ///< What the stage sees; null if there is none.

 private:
  bool is_bias() const { return info_.shape.rank() == 1; }

  Range elements_to_serve() const {
    if (!info_.trained) return {};
    return holding_.replication != nullptr ? holding_.replication->exchange->served(size())
                                           : Range{0, size()};
  }

  auto local_layout(const ParameterSpec& spec) const {
    const Index rows = info_.local_rows.size();
    const Index columns = info_.local_columns.size();
    const Index groups = std::max<Index>(spec.groups * rows / std::max<Index>(spec.shape[0], 1), 1);
    return B::layout(role_, columns == columns_ ? spec.shape.with(0, rows) : Shape{rows, columns},
                     groups);
  }

  template <class Visit>
  void for_each_element(int array, Range rows, const Visit& visit) const {
    backend_.for_each(rows.size() * info_.local_columns.size(),
                      EachStored<Layout, Visit>{visit, layout_, rows.begin - info_.local_rows.begin,
                                                columns_, info_.local_columns, stored(array)});
  }

  void initialise(const ParameterSpec& spec, Random random) {
    const Values<B> array = arrays_[weights].span();
    const Index first = info_.local_rows.begin * columns_;
    if (spec.variance > 0) {
      return for_each_element(
          weights, info_.local_rows,
          DrawNormalElement<B>{array, random, first, spec.initial, std::sqrt(spec.variance)});
    }
    const double bound = spec.fan_in > 0 ? 1 / std::sqrt(static_cast<double>(spec.fan_in)) : 0;
    for_each_element(
        weights, info_.local_rows,
        DrawElement<B>{array, random, first, static_cast<T>(spec.initial), static_cast<T>(bound)});
  }

  B& backend_;
  ParameterInfo info_;
  ParameterRole role_;
  Index columns_;
  Layout layout_;
  Holding holding_;
  Range served_;
  std::vector<Array> arrays_;
};

}  // namespace detail
}  // namespace dlpar
