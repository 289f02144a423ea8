#include <dlpar/compiled/kernels.hpp>

namespace dlpar::detail::cpu {

DLPAR_KERNELS(float);

}  // namespace dlpar::detail::cpu
