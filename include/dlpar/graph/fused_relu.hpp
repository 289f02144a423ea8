// For the stages that can apply a ReLU to their own result.
#pragma once

#include <dlpar/backend/backend.hpp>
#include <dlpar/core/finite.hpp>

namespace dlpar::detail {

/// What a stage raises its results to. One loop then serves with and without an absorbed ReLU.
template <class T>
T floor_of(bool relu) {
  return relu ? T{} : -infinite<T>();
}

template <Backend B>
struct ReluSlope {
  ConstValues<B> y;
  ConstValues<B> dy;
  Values<B> dx;
  DLPAR_HOST_DEVICE void operator()(Index i) const {
    const auto gradient = dy[i];  // Read either way, or the loop is not vectorised.
    dx[i] = y[i] <= 0 ? 0 : gradient;
  }
};

}  // namespace dlpar::detail
