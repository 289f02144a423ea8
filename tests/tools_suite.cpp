// Files of a run, the performance model and searches.

// NOLINTBEGIN(bugprone-suspicious-include)
#include "io/checkpoint_test.cpp"
#include "io/logs_test.cpp"
#include "io/names_test.cpp"
#include "io/other_run_test.cpp"
#include "io/overwriting_test.cpp"
#include "io/perf_files_test.cpp"
#include "io/saving_test.cpp"
#include "io/serving_test.cpp"
#include "io/trace_test.cpp"
#include "io/versions_test.cpp"
#include "io/weights_test.cpp"
#include "perf/model_test.cpp"
#include "perf/trainer_test.cpp"
#include "tune/files_test.cpp"
#include "tune/schedule_test.cpp"
#include "tune/search_test.cpp"
#include "tune/trainer_trial_test.cpp"
// NOLINTEND(bugprone-suspicious-include)
