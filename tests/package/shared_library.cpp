// Built as a shared library, with wider vectors than the program that uses it where there are any.

#include <dlpar/dlpar.hpp>
#include <dlpar/io.hpp>

dlpar::Tensor<float> ones_from_library(dlpar::Index size) {
  dlpar::Tensor<float> ones({size});
  dlpar::as_eigen(ones).setOnes();
  return ones;
}
