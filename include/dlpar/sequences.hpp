// Transformers and recurrent layers, a loss for each token, and generation.
#pragma once

// IWYU pragma: begin_exports
#include <dlpar/backend/cpu/attention.hpp>
#include <dlpar/data/token_dataset.hpp>
#include <dlpar/dlpar.hpp>
#include <dlpar/nn/models/transformers.hpp>
#include <dlpar/nn/sequences/recurrent.hpp>
#include <dlpar/serve/generate.hpp>
// IWYU pragma: end_exports

#ifdef DLPAR_COMPILED
#include <dlpar/compiled/sequence_instances.hpp>
#endif
