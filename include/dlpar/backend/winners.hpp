// What max pooling saves for the backward pass: the place of each maximum in its window, or -1
// where a ReLU has cut it off. That takes a byte, and a whole scalar only if the window is too
// large.
#pragma once

#include <cstdint>
#include <limits>

#include <dlpar/core/host_device.hpp>
#include <dlpar/core/window.hpp>

namespace dlpar::detail {

template <class T>
struct Winners {
  static constexpr bool fit_bytes(const Window& window) {
    return window.kernel.area() <= std::numeric_limits<std::int8_t>::max();
  }

  /// In scalars.
  static constexpr Index room_for(Index count, const Window& window) {
    return fit_bytes(window) ? ceil_div(count, Index{sizeof(T)}) : count;
  }

  /// There are none if `saved` is empty.
  template <class Span>
  static Winners in(Span saved, const Window& window) {
    return {saved.empty() ? nullptr : saved.data(), fit_bytes(window)};
  }

  DLPAR_HOST_DEVICE bool exist() const { return data != nullptr; }
  Winners from(Index element) const { return {data, are_bytes, first + element}; }

  DLPAR_HOST_DEVICE std::int8_t* bytes(Index i) const {
    return reinterpret_cast<std::int8_t*>(data) + first + i;
  }
  DLPAR_HOST_DEVICE T* scalars(Index i) const { return data + first + i; }

  DLPAR_HOST_DEVICE int get(Index i) const {
    return are_bytes ? int{*bytes(i)} : static_cast<int>(*scalars(i));
  }
  DLPAR_HOST_DEVICE void set(Index i, int place) const {
    if (are_bytes) {
      *bytes(i) = static_cast<std::int8_t>(place);
    } else {
      *scalars(i) = static_cast<T>(place);
    }
  }

  T* data = nullptr;
  bool are_bytes = false;
  Index first = 0;
};

}  // namespace dlpar::detail
