#include <dlpar/backend/cpu/attention.hpp>
#include <dlpar/compiled/sequence_instances.hpp>

namespace dlpar::detail {

DLPAR_SEQUENCE_LAYERS(template, Cpu<double>);

}  // namespace dlpar::detail
