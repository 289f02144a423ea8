#pragma once

#include <dlpar/core/compiled.hpp>

namespace dlpar {

/// The cores that this process may keep busy, given its affinity mask and its cgroup quota.
int available_cores();

}  // namespace dlpar

#ifndef DLPAR_COMPILED
#include <dlpar/core/cores_impl.hpp>
#endif
