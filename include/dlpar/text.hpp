// Text and tokens as datasets. Link dlpar::io.
#pragma once

// IWYU pragma: begin_exports
#include <dlpar/data/subset.hpp>
#include <dlpar/io/datasets/text.hpp>
// IWYU pragma: end_exports
