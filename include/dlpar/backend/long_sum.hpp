// A running sum in `float` loses more with each term, and stops growing after 2^24 equal ones. So
// long sums add short runs of terms in the scalar type, which is fast, and the runs in `double`.
#pragma once

#include <concepts>
#include <functional>
#include <type_traits>

#include <dlpar/backend/functors.hpp>

namespace dlpar::detail {

/// The type of a long sum of `T`s.
template <std::floating_point T>
using Wide = std::common_type_t<T, double>;

/// The most terms that are added in the scalar type.
inline constexpr Index short_run = 16;

/// The operations of `reduce_rows` that are known to add.
template <class Operation, class T>
concept Addition = std::same_as<Operation, Sum> || std::same_as<Operation, std::plus<>> ||
                   std::same_as<Operation, std::plus<T>>;

template <std::floating_point T>
class LongSum {
 public:
  DLPAR_HOST_DEVICE void add(T term) {
    run_ += term;
    if (++terms_in_run_ < short_run) return;
    earlier_ += run_;
    run_ = 0;
    terms_in_run_ = 0;
  }

  DLPAR_HOST_DEVICE T total() const { return static_cast<T>(earlier_ + run_); }

 private:
  Wide<T> earlier_ = 0;
  T run_ = 0;
  int terms_in_run_ = 0;
};

}  // namespace dlpar::detail
