#include <dlpar/compiled/instances.hpp>

namespace dlpar::detail {

DLPAR_INSTANCES(template, Cpu<float>);
DLPAR_LAYER_INSTANCES(template, void);

}  // namespace dlpar::detail
