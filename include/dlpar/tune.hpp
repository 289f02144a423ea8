// Searches for settings: Hyperband and its kin.
#pragma once

// IWYU pragma: begin_exports
#include <dlpar/comm/launch.hpp>
#include <dlpar/tune/bohb.hpp>
#include <dlpar/tune/budget.hpp>
#include <dlpar/tune/leaderboard.hpp>
#include <dlpar/tune/search.hpp>
// IWYU pragma: end_exports
