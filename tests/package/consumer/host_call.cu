// It must not compile, and only `jitter` is to be blamed.
#include <array>
#include <cstdlib>

#include <dlpar/backend/cuda/stream.hpp>

inline float noise() { return static_cast<float>(std::rand()); }
constexpr float jitter(float x) { return x > 0 ? x + noise() : x; }

struct Jitter {
  dlpar::DeviceSpan<float> x;
  std::array<float, 2> factors;
  DLPAR_HOST_DEVICE void operator()(dlpar::Index i) const {
    x[i] = jitter(x[i]) * factors.at(i % 2);
  }
};

void run(dlpar::detail::gpu::Stream& stream, const Jitter& kernel) { stream.for_each(1, kernel); }
