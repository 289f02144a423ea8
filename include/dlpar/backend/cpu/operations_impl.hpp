#pragma once

#include <dlpar/backend/cpu/conv/convolution.hpp>
#include <dlpar/backend/cpu/linear.hpp>
#include <dlpar/backend/cpu/operations.hpp>
#include <dlpar/backend/cpu/pooling.hpp>
#include <dlpar/backend/cpu/token_linear.hpp>

namespace dlpar::detail::cpu {

template <template <class> class Operation, class B, class Problem, class... Extra>
Opaque<Operation, B, Problem, Extra...>::Opaque(B& backend, const Problem& problem)
    : operation_(new Operation<B>(backend, problem)) {}

template <template <class> class Operation, class B, class Problem, class... Extra>
Opaque<Operation, B, Problem, Extra...>::~Opaque() {
  delete operation_;
}

template <template <class> class Operation, class B, class Problem, class... Extra>
Needs Opaque<Operation, B, Problem, Extra...>::prepare(Index samples, Mode mode) const {
  return operation_->prepare(samples, mode);
}

template <template <class> class Operation, class B, class Problem, class... Extra>
void Opaque<Operation, B, Problem, Extra...>::forward(const Buffers<B>& buffers,
                                                      const Extra&... extra) const {
  operation_->forward(buffers, extra...);
}

template <template <class> class Operation, class B, class Problem, class... Extra>
void Opaque<Operation, B, Problem, Extra...>::backward(const Buffers<B>& buffers,
                                                       const Extra&... extra) const {
  operation_->backward(buffers, extra...);
}

}  // namespace dlpar::detail::cpu
