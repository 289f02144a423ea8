#include <dlpar/compiled/instances.hpp>

namespace dlpar::detail {

DLPAR_INSTANCES(template, Cpu<double>);

}  // namespace dlpar::detail
