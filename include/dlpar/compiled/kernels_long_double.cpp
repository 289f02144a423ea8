#include <dlpar/compiled/kernels.hpp>

namespace dlpar::detail::cpu {

DLPAR_KERNELS(long double);

}  // namespace dlpar::detail::cpu
