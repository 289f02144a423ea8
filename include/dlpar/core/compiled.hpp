// What does not depend on a user's types is declared in `name.hpp` and defined in `name_impl.hpp`.
// The first includes the second, unless the program links dlpar::compiled, which holds them all.
//
// A program may have files of both kinds. It then has two copies of a DLPAR_INLINE function, so
// such a function must not keep state in a static variable. A plain inline function may.
#pragma once

#include <dlpar/core/abi.hpp>

#ifdef DLPAR_COMPILED
#define DLPAR_INLINE
#else
#define DLPAR_INLINE inline
#endif
