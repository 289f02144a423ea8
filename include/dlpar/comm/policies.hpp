// Every communicator policy that comes with dlpar.
#pragma once

// IWYU pragma: begin_exports
#include <dlpar/comm/policies/asynchronous_server.hpp>
#include <dlpar/comm/policies/automatic.hpp>
#include <dlpar/comm/policies/butterfly.hpp>
#include <dlpar/comm/policies/butterfly_mixing.hpp>
#include <dlpar/comm/policies/halving_doubling.hpp>
#include <dlpar/comm/policies/native.hpp>
#include <dlpar/comm/policies/one_to_all.hpp>
#include <dlpar/comm/policies/parameter_server.hpp>
#include <dlpar/comm/policies/ring.hpp>
#include <dlpar/comm/policies/tree.hpp>
// IWYU pragma: end_exports
