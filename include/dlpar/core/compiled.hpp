// What does not depend on a user's types is declared in `name.hpp` and defined in `name_impl.hpp`.
// The first includes the second, unless the program links dlpar::compiled, which holds them all.
#pragma once

#ifdef DLPAR_COMPILED
#define DLPAR_INLINE
#else
#define DLPAR_INLINE inline
#endif
