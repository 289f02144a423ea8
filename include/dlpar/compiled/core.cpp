#include <dlpar/core/cores_impl.hpp>
#include <dlpar/core/description_impl.hpp>
#include <dlpar/core/team_impl.hpp>

bool dlpar::detail::build_dlpar_compiled_with_the_same_standard_library(
    const std::vector<std::string>*) {
  return true;
}
