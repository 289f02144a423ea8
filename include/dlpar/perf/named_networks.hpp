#pragma once

#include <string_view>

#include <dlpar/perf/network.hpp>

namespace dlpar::perf {

Network network_named(std::string_view name);

}  // namespace dlpar::perf

#ifndef DLPAR_COMPILED
#include <dlpar/perf/named_networks_impl.hpp>
#endif
