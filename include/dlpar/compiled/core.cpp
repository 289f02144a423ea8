#include <dlpar/backend/reduction.hpp>
#include <dlpar/core/cores_impl.hpp>
#include <dlpar/core/description_impl.hpp>
#include <dlpar/core/team_impl.hpp>

bool dlpar::detail::build_dlpar_compiled_with_the_same_standard_library(
    const std::vector<std::string>*) {
  return true;
}

namespace dlpar {

DLPAR_SUMS(template, combine_all);
#ifdef __x86_64__
DLPAR_SUMS(template, combine_all_with_avx2);
#endif

}  // namespace dlpar
