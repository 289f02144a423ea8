// Workers and collectives alone, which compile faster than all of <dlpar/dlpar.hpp>.
#pragma once

// IWYU pragma: begin_exports
#include <dlpar/comm/collectives/check_communicator.hpp>
#include <dlpar/comm/collectives/policies.hpp>
#include <dlpar/comm/launch.hpp>
// IWYU pragma: end_exports
