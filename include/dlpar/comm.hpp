// Workers and collectives alone, which compile faster than all of <dlpar/dlpar.hpp>.
#pragma once

// IWYU pragma: begin_exports
#include <dlpar/comm/check_communicator.hpp>
#include <dlpar/comm/launch.hpp>
#include <dlpar/comm/policies.hpp>
// IWYU pragma: end_exports
