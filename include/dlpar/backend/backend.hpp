// The narrow interface that layers, losses, optimizers and plans are written against.
#pragma once

#include <concepts>
#include <span>
#include <string_view>

#include <dlpar/backend/cells.hpp>
#include <dlpar/backend/device_stream.hpp>
#include <dlpar/backend/functors.hpp>
#include <dlpar/backend/operations.hpp>
#include <dlpar/core/function_ref.hpp>

namespace dlpar {

/// What a parameter is used for. With its shape, this decides how a back end lays it out.
enum class ParameterRole : std::uint8_t { plain, conv_weight, linear_weight, token_weight };

/// Scalars in the memory of back end `B`.
template <class B>
using Values = typename detail::Buffers<B>::Values;
template <class B>
using ConstValues = typename detail::Buffers<B>::ConstValues;

namespace detail {

template <class Operation, class B, class Problem, class... Extra>
concept OperationOf = std::constructible_from<Operation, B&, Problem> &&
                      requires(Operation operation, Buffers<B> buffers, Extra... extra) {
                        { operation.prepare(Index{}, Mode{}) } -> std::same_as<Needs>;
                        operation.forward(buffers, extra...);
                        operation.backward(buffers, extra...);
                      };

}  // namespace detail

/// One object belongs to one thread of a worker and is its execution context. It is made from its
/// options and the worker's rank on its machine. `Cpu` documents each member.
template <class B>
concept Backend =
    std::floating_point<typename B::Scalar> &&
    std::constructible_from<B, typename B::Options, int> &&
    requires(B backend, Index n, Values<B> values, typename B::Scalar scalar, Shape shape,
             void (*on_host)(std::span<const typename B::Scalar>)) {
      { B::name } -> std::convertible_to<std::string_view>;
      { backend.template allocate<typename B::Scalar>(n).span() } -> std::same_as<Values<B>>;
      { B::layout(ParameterRole{}, shape, n).size() } -> std::same_as<Index>;
      { B::layout(ParameterRole{}, shape, n).offset(n, n) } -> std::same_as<Index>;
      { backend.stream() } -> std::convertible_to<detail::DeviceStream*>;
      { backend.options_for_second_thread() } -> std::same_as<typename B::Options>;
      { backend.elements_at_once() } -> std::same_as<Index>;
      backend.write(values, on_host);
      backend.read(values, on_host);
      backend.begin_batch();
      backend.feed(values, on_host);
      backend.request(values);
      backend.collect(on_host);
      backend.for_each(n, detail::Fill<Values<B>>{values});
      backend.reduce_rows(n, detail::Entry<Values<B>>{values, n}, detail::Sum{}, scalar, values);
      backend.for_each_cell(Stack{}, detail::CellValue<Values<B>>{values});
      backend.sum_columns(Stack{}, detail::CellValue<Values<B>>{values}, values);
      backend.copy_rows(n, n, values, n, values, n);
      backend.transpose(n, n, n, values, values);
    } &&
    detail::OperationOf<typename B::Convolution, B, detail::ConvProblem, detail::Weights<B>> &&
    detail::OperationOf<typename B::Linear, B, detail::LinearProblem, detail::Weights<B>> &&
    detail::OperationOf<typename B::TokenLinear, B, detail::LinearProblem, detail::Weights<B>> &&
    detail::OperationOf<typename B::Pooling, B, detail::PoolProblem>;

namespace detail {

template <class B>
void zero(B& backend, Values<B> values) {
  backend.for_each(std::ssize(values), Fill<Values<B>>{values});
}

}  // namespace detail
}  // namespace dlpar
