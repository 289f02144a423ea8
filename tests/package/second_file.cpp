#include <dlpar/dlpar.hpp>
#include <dlpar/io.hpp>

float sum_in_second_file(const dlpar::Tensor<float>& values) {
  return dlpar::as_eigen(values).sum();
}
