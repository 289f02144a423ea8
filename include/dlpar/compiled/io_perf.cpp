// Profiles and reports of the performance model.

#include <dlpar/perf/files/plan_report_impl.hpp>
#include <dlpar/perf/files/profile_impl.hpp>
