#include <doctest/doctest.h>

#include <dlpar/dlpar.hpp>
#include <dlpar/io.hpp>

dlpar::Tensor<float> ones_from_library(dlpar::Index size);
float sum_in_second_file(const dlpar::Tensor<float>& values);

TEST_CASE("all headers link from two files and a library, and a tensor crosses between flags") {
  for (const dlpar::Index size : {5, 1'000'000}) {
    CHECK(sum_in_second_file(ones_from_library(size)) == static_cast<float>(size));
  }
}
