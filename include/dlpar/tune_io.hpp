// Files of a search: journals, reports, and trials that wait as checkpoints. Link dlpar::io.
#pragma once

// IWYU pragma: begin_exports
#include <dlpar/tune/files/journal.hpp>
#include <dlpar/tune/files/search_report.hpp>
#include <dlpar/tune/files/trainer_trial.hpp>
// IWYU pragma: end_exports
