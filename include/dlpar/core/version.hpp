#pragma once

// CMake reads the package's version from these lines.
// NOLINTBEGIN(modernize-macro-to-enum)
#define DLPAR_VERSION_MAJOR 0
#define DLPAR_VERSION_MINOR 1
#define DLPAR_VERSION_PATCH 0
// NOLINTEND(modernize-macro-to-enum)
