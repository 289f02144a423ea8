#include <dlpar/compiled/instances.hpp>
#include <dlpar/compiled/sequence_instances.hpp>
#include <dlpar/io/network/read_network_impl.hpp>
