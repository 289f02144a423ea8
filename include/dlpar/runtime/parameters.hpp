#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include <dlpar/backend/backend.hpp>
#include <dlpar/comm/group.hpp>
#include <dlpar/core/compiled.hpp>
#include <dlpar/runtime/parameter_info.hpp>
#include <dlpar/tensor/tensor.hpp>

namespace dlpar {
namespace detail {

class Worker;

/// Makes room on the host for scalars of that shape.
using MakeRoom = FunctionRef<Buffer(const Shape&)>;

template <std::floating_point T>
Tensor<T> filled_tensor(FunctionRef<void(MakeRoom)> fill) {
  Tensor<T> tensor;
  fill([&](const Shape& shape) { return Buffer::of(tensor = Tensor<T>(shape)); });
  return tensor;
}

/// So that a copy of a parameter takes a few megabytes at a time.
inline void for_each_row_chunk(const Shape& shape, Range rows, FunctionRef<void(Range)> task) {
  constexpr Index chunk_elements = Index{1} << 20;
  const Index row_size = std::max<Index>(shape.without_first().elements(), 1);
  const Index chunk = std::max<Index>(chunk_elements / row_size, 1);
  for (Index first = rows.begin; first < rows.end; first += chunk) {
    task(piece(first, chunk, rows.end));
  }
}

/// `Parameters` without their scalar's type.
class AnyParameters {
 public:
  explicit AnyParameters(Worker& worker) : worker_(&worker) {}

  Group& group() const;
  /// In the order of the layers, and with running statistics, like a `state_dict`.
  std::vector<ParameterInfo> list() const;

  // For the library. These are collective.

  /// Of the weights, or of one `state` of the optimizer.
  void gather(std::string_view name, std::optional<int> state, std::optional<Range> rows,
              MakeRoom make_room) const;
  void assign(std::string_view name, const Shape& shape, const Buffer& values) const;
  /// Makes that state of the optimizer the weights.
  void take_state(int state) const;

 private:
  Worker* worker_;
};

}  // namespace detail

/// A trainer's parameters as whole tensors with PyTorch's names and layouts, whatever the plan.
/// It borrows from the trainer.
template <Backend B>
class Parameters : public detail::AnyParameters {
  using T = typename B::Scalar;

 public:
  using AnyParameters::AnyParameters;

  /// Collective: a copy of a parameter, or of some `rows` of its first axis, on every worker.
  Tensor<T> get(std::string_view name, std::optional<Range> rows = std::nullopt) const {
    return detail::filled_tensor<T>(
        [&](detail::MakeRoom room) { gather(name, std::nullopt, rows, room); });
  }

  /// Collective: the optimizer's state for a parameter. State 0 of `Sgd` is its velocity.
  Tensor<T> optimizer_state(std::string_view name, int state = 0,
                            std::optional<Range> rows = std::nullopt) const {
    return detail::filled_tensor<T>(
        [&](detail::MakeRoom room) { gather(name, state, rows, room); });
  }

  /// Collective: sets a whole parameter. Values that differ between workers are refused.
  template <TensorOf<T> X>
  void set(std::string_view name, const X& values) {
    const TensorView<const T> view = values.view();
    if (view.contiguous()) return assign(name, view.shape(), Buffer::to_send(view));
    const Tensor<T> dense(view);
    assign(name, view.shape(), Buffer::to_send(dense));
  }
};

}  // namespace dlpar

#ifndef DLPAR_COMPILED
#include <dlpar/runtime/parameters_impl.hpp>
#endif
