#pragma once

#include <dlpar/core/index.hpp>

namespace dlpar::detail::cpu {

/// to[column][row] = from[row][column]
template <class T>
void transpose(Index rows, Index columns, const T* from, Index from_stride, T* to, Index to_stride);

}  // namespace dlpar::detail::cpu

#ifndef DLPAR_COMPILED
#include <dlpar/backend/cpu/transpose_impl.hpp>
#endif
