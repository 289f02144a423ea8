// Files of the performance model: machine profiles, networks and reports. Link dlpar::io.
#pragma once

// IWYU pragma: begin_exports
#include <dlpar/io/atomic_file.hpp>
#include <dlpar/perf/files/network_file.hpp>
#include <dlpar/perf/files/plan_report.hpp>
#include <dlpar/perf/files/profile.hpp>
// IWYU pragma: end_exports
