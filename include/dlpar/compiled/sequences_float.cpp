#include <dlpar/backend/cpu/attention.hpp>
#include <dlpar/compiled/sequence_instances.hpp>

namespace dlpar::detail {

DLPAR_SEQUENCE_LAYERS(template, Cpu<float>);
DLPAR_SEQUENCE_LAYERS(template, void);

}  // namespace dlpar::detail
