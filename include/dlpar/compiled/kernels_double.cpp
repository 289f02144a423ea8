#include <dlpar/compiled/kernels.hpp>

namespace dlpar::detail::cpu {

DLPAR_KERNELS(double);

}  // namespace dlpar::detail::cpu
