// The narrow interface that layers, losses, optimizers and plans are written against.
#pragma once

#include <concepts>
#include <functional>
#include <span>

#include <dlpar/backend/operations.hpp>
#include <dlpar/core/function_ref.hpp>

namespace dlpar {

/// What a parameter is used for. With its shape, this decides how a back end lays it out.
enum class ParameterRole : std::uint8_t { plain, conv_weight, linear_weight };

/// Scalars in the memory of back end `B`.
template <class B>
using Values = typename Buffers<B>::Values;
template <class B>
using ConstValues = typename Buffers<B>::ConstValues;

template <class Operation, class B, class Problem, class... Extra>
concept OperationOf = std::constructible_from<Operation, B&, Problem> &&
                      requires(Operation operation, Buffers<B> buffers, Extra... extra) {
                        { operation.prepare(Index{}, Mode{}) } -> std::same_as<Needs>;
                        operation.forward(buffers, extra...);
                        operation.backward(buffers, extra...);
                      };

/// One object belongs to one worker and is its execution context. `Cpu` documents each member.
template <class B>
concept Backend =
    std::floating_point<typename B::Scalar> && std::constructible_from<B, typename B::Options> &&
    requires(B backend, Index n, Values<B> values, typename B::Scalar scalar, Shape shape,
             void (*on_host)(std::span<const typename B::Scalar>), void (*element)(Index),
             typename B::Scalar (*term)(Index, Index)) {
      { typename B::template Array<typename B::Scalar>(n).span() } -> std::same_as<Values<B>>;
      { B::layout(ParameterRole{}, shape, n).size() } -> std::same_as<Index>;
      { B::layout(ParameterRole{}, shape, n).offset(n, n) } -> std::same_as<Index>;
      backend.write(values, on_host);
      backend.read(values, on_host);
      backend.for_each(n, element);
      backend.reduce_rows(n, term, std::plus{}, scalar, values);
      backend.copy_rows(n, n, values, n, values, n);
      backend.transpose(n, n, n, values, values);
    } &&
    OperationOf<typename B::Convolution, B, ConvProblem, Weights<B>> &&
    OperationOf<typename B::Linear, B, LinearProblem, Weights<B>> &&
    OperationOf<typename B::Pooling, B, PoolProblem>;

}  // namespace dlpar
