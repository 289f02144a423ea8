// Every communicator policy that comes with dlpar.
#pragma once

// IWYU pragma: begin_exports
#include <dlpar/comm/collectives/asynchronous_server.hpp>
#include <dlpar/comm/collectives/automatic.hpp>
#include <dlpar/comm/collectives/butterfly.hpp>
#include <dlpar/comm/collectives/butterfly_mixing.hpp>
#include <dlpar/comm/collectives/halving_doubling.hpp>
#include <dlpar/comm/collectives/native.hpp>
#include <dlpar/comm/collectives/one_to_all.hpp>
#include <dlpar/comm/collectives/parameter_server.hpp>
#include <dlpar/comm/collectives/ring.hpp>
#include <dlpar/comm/collectives/tree.hpp>
// IWYU pragma: end_exports
