// Files of a search: journals, reports, and trials that wait as checkpoints. Link dlpar::io.
#pragma once

// IWYU pragma: begin_exports
#include <dlpar/io/journal.hpp>
#include <dlpar/io/search_report.hpp>
#include <dlpar/tune/trainer_trial.hpp>
// IWYU pragma: end_exports
