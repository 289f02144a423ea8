#pragma once

#include <doctest/doctest.h>

#include <cmath>
#include <exception>
#include <initializer_list>
#include <limits>
#include <string>
#include <string_view>

#include <dlpar/core/function_ref.hpp>
#include <dlpar/core/random.hpp>

namespace dlpar::test {

/// |actual - expected| / |expected|, in the L2 norm. Infinite for NaN or unequal sizes.
template <class A, class E>
double relative_error(const A& actual, const E& expected) {
  constexpr double infinite = std::numeric_limits<double>::infinity();
  if (std::ssize(actual) != std::ssize(expected)) return infinite;
  double difference = 0;
  double norm = 0;
  auto next = std::begin(actual);
  for (const auto wanted : expected) {
    difference += std::pow(static_cast<double>(*next++) - static_cast<double>(wanted), 2);
    norm += std::pow(static_cast<double>(wanted), 2);
  }
  if (std::isnan(difference)) return infinite;
  return difference == 0 ? 0 : std::sqrt(difference / norm);
}

/// Checks that `work` throws a `Failure` whose message has all of `words`.
template <class Failure>
void check_throws(FunctionRef<void()> work, std::initializer_list<std::string_view> words) {
  std::string message = "(nothing was thrown)";
  try {
    work();
  } catch (const Failure& failure) {
    message = failure.what();
  }
  for (const std::string_view word : words) {
    CHECK_MESSAGE(message.find(word) != std::string::npos, message, " lacks ", std::string(word));
  }
}

/// Seeded choices for property tests.
class Draw {
 public:
  explicit Draw(Index seed) : random_(seed) {}

  /// From `least` to `most`, both included.
  Index between(Index least, Index most) {
    return least + random_.below(most - least + 1, next_++);
  }
  bool one_in(Index n) { return between(1, n) == 1; }
  Random fork() { return random_.fork(next_++); }

 private:
  Random random_;
  Index next_ = 0;
};

}  // namespace dlpar::test
