#include <dlpar/compiled/instances.hpp>
#include <dlpar/perf/named_networks_impl.hpp>
