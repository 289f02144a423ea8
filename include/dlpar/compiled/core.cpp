#include <dlpar/core/compiled.hpp>

bool dlpar::detail::build_dlpar_compiled_with_the_same_standard_library(
    const std::vector<std::string>*) {
  return true;
}
