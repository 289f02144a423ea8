// Convolution, linear layers and pooling, as their users see them. Their algorithms are out of
// sight, so that a program that links dlpar::compiled does not parse them.
#pragma once

#include <dlpar/backend/operations.hpp>

namespace dlpar::detail::cpu {

template <class B>
class Convolution;
template <class B>
class Linear;
template <class B>
class TokenLinear;
/// <dlpar/sequences.hpp> defines it.
template <class B>
class Attention;
template <class B>
class Pooling;

/// Owns an `Operation`, which is incomplete here. Each pass takes buffers and the `Extra`
/// arguments.
template <template <class> class Operation, class B, class Problem, class... Extra>
class Opaque {
 public:
  Opaque(B& backend, const Problem& problem);
  Opaque(const Opaque&) = delete;
  Opaque& operator=(const Opaque&) = delete;
  ~Opaque();

  Needs prepare(Index samples, Mode mode) const;
  void forward(const Buffers<B>& buffers, const Extra&... extra) const;
  void backward(const Buffers<B>& buffers, const Extra&... extra) const;

 private:
  Operation<B>* operation_;  // Each kind of `std::unique_ptr` would add to every build.
};

}  // namespace dlpar::detail::cpu

#ifndef DLPAR_COMPILED
#include <dlpar/backend/cpu/operations_impl.hpp>
#endif
