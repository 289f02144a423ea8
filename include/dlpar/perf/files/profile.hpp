// A machine as a JSON file: one that `perf::calibrate` has measured, or one written by hand.
#pragma once

#include <filesystem>

#include <dlpar/core/compiled.hpp>
#include <dlpar/perf/machine.hpp>

namespace dlpar::io {

DLPAR_INLINE void save_profile(const perf::Machine& machine, const std::filesystem::path& path);

DLPAR_INLINE perf::Machine read_profile(const std::filesystem::path& path);

}  // namespace dlpar::io

#ifndef DLPAR_COMPILED
#include <dlpar/perf/files/profile_impl.hpp>
#endif
