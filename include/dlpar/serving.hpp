// Loads a model from its file alone, which may name any of the library's layers. Link dlpar::io.
#pragma once

// IWYU pragma: begin_exports
#include <dlpar/io.hpp>
#include <dlpar/io/network/load_model.hpp>
#include <dlpar/sequences.hpp>
// IWYU pragma: end_exports
