// Logs for TensorBoard and for spreadsheets.

#include <dlpar/io/logs/csv_log_impl.hpp>
#include <dlpar/io/logs/tensorboard_impl.hpp>
