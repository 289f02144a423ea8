#include <dlpar/backend/cpu/cpu.hpp>
#include <dlpar/core/math.hpp>

#include "support/check.hpp"

namespace test_of_cpu_math {

using namespace dlpar;

/// Of every sign and exponent, with NaNs among them, and the extremes.
std::vector<float> arguments() {
  using Limits = std::numeric_limits<float>;
  std::vector<float> all;
  for (const float x : {0.0F, 1.0F, 88.72F, 88.73F, 103.9F, Limits::denorm_min(), Limits::min(),
                        Limits::max(), Limits::infinity(), Limits::quiet_NaN()})
    all.insert(all.end(), {x, -x});
  for (std::uint64_t bits = 0; bits >> 32 == 0; bits += 40'009)
    all.push_back(std::bit_cast<float>(static_cast<std::uint32_t>(bits)));
  return all;
}

double ulps_between(float actual, double exact) {
  const auto rounded = static_cast<float>(exact);
  const double wrong = std::numeric_limits<double>::infinity();
  if (std::isnan(actual) || std::isnan(exact))
    return std::isnan(actual) && std::isnan(exact) ? 0 : wrong;
  if (std::signbit(actual) != std::signbit(rounded)) return wrong;
  if (std::isinf(actual) || std::isinf(rounded)) return actual == rounded ? 0 : wrong;
  const float size = std::abs(rounded);
  return std::abs(actual - exact) / (size > 0 ? size - std::nextafter(size, 0.0F) : 0x1p-149);
}

template <class Function, bool IsComputeBound>
struct Apply {
  static constexpr bool is_compute_bound = IsComputeBound;
  std::span<const float> x;
  std::span<float> y;
  void operator()(Index i) const { y[i] = Function{}(x[i]); }
};

/// Against the standard library in `double`, with and without fused multiply-adds.
template <class Function>
double worst_ulps(Function function) {
  const std::vector<float> x = arguments();
  std::vector<float> plain(x.size());
  std::vector<float> fused(x.size());
  double worst = 0;
  for (const Isa isa : supported_isas()) {
    Cpu<float> cpu({.isa = isa});
    cpu.for_each(std::ssize(x), Apply<Function, false>{x, plain});
    cpu.for_each(std::ssize(x), Apply<Function, true>{x, fused});
    for (std::size_t i = 0; i < x.size(); ++i) {
      const double exact = function(static_cast<double>(x[i]));
      worst = std::max({worst, ulps_between(plain[i], exact), ulps_between(fused[i], exact)});
    }
  }
  return worst;
}

TEST_CASE("elementary functions are good to a few ulp, with the right zeros, infinities and NaNs") {
  CHECK(worst_ulps([](auto x) { return math::exp(x); }) < 2);
  CHECK(worst_ulps([](auto x) { return math::log(x); }) < 2);
  CHECK(worst_ulps([](auto x) { return math::sqrt(x); }) < 2);
  CHECK(worst_ulps([](auto x) { return math::erf(x); }) < 3);
  CHECK(worst_ulps([](auto x) { return math::tanh(x); }) < 3);
  CHECK(worst_ulps([](auto x) { return math::sigmoid(x); }) < 3);
}

TEST_CASE("the normal distribution keeps its relative accuracy far into the tail") {
  for (int step = -1290; step < 1290; ++step) {
    const float x = static_cast<float>(step) / 100;
    const auto [below, density] = detail::normal_at(x);
    const auto exact = detail::normal_at(static_cast<double>(x));
    // The rounding of x * x alone costs that.
    const double tolerance = 6e-8 * (8 + x * x / 2);
    REQUIRE(std::abs(below / exact.below - 1) < tolerance);
    REQUIRE(std::abs(density / exact.density - 1) < tolerance);
  }
}

}  // namespace test_of_cpu_math
