#include <dlpar/tune/bohb_impl.hpp>
#include <dlpar/tune/history_impl.hpp>
#include <dlpar/tune/leaderboard_impl.hpp>
#include <dlpar/tune/search_impl.hpp>
