// Networks by name: those that Paleo was checked on, and the library's own.
#pragma once

// IWYU pragma: begin_exports
#include <dlpar/nn/models/classics.hpp>
#include <dlpar/nn/models/inception.hpp>
#include <dlpar/perf/catalog.hpp>
#include <dlpar/perf/named_networks.hpp>
// IWYU pragma: end_exports
