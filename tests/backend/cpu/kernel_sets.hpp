#pragma once

#include <algorithm>
#include <limits>
#include <string>
#include <vector>

#include <dlpar/backend/cpu/cpu.hpp>
#include <dlpar/tensor/tensor.hpp>

namespace dlpar::test {

/// The kernels with AVX-512's vectors and tiles, compiled for the baseline processor. This runs
/// their logic on machines that cannot run their instructions.
detail::cpu::KernelTable<float> emulated_avx512_kernels();

template <class T>
struct KernelSet {
  std::string name;
  detail::cpu::KernelTable<T> table;
};

template <class T>
std::vector<KernelSet<T>> kernel_sets() {
  std::vector<KernelSet<T>> sets;
  for (const Isa isa : supported_isas()) {
    sets.push_back({std::string(name_of(isa)), detail::cpu::kernels_for<T>(isa)});
  }
  if constexpr (std::same_as<T, float>)
    sets.push_back({"emulated avx512", emulated_avx512_kernels()});
  return sets;
}

template <class T>
inline constexpr double tolerance = std::same_as<T, float> ? 2e-5 : 1e-12;

/// Memory that an operation must not read before it has written it.
template <class T>
Tensor<T> poisoned(Index size) {
  Tensor<T> tensor({size});
  std::fill(tensor.begin(), tensor.end(), std::numeric_limits<T>::quiet_NaN());
  return tensor;
}

/// A logical weight in the back end's layout.
template <class T>
Tensor<T> packed(const Tensor<double>& weight, ParameterRole role, Index groups = 1) {
  const auto layout = Cpu<T>::layout(role, weight.shape(), groups);
  const Index columns = weight.shape().without_first().elements();
  Tensor<T> result({layout.size()});
  for (Index i = 0; i < weight.size(); ++i) {
    result(layout.offset(i / columns, i % columns)) = static_cast<T>(weight.data()[i]);
  }
  return result;
}

}  // namespace dlpar::test
