// Some macros change the layout of the standard containers, and so of our classes, but not the
// names of our functions. A program whose files differ in them must fail to link.
#pragma once

#include <string>
#include <vector>

// NOLINTBEGIN(readability-identifier-naming): the linker's message shows these names.
namespace dlpar::detail {

#ifdef DLPAR_COMPILED
/// The library defines this for its own containers only.
bool build_dlpar_compiled_with_the_same_standard_library(const std::vector<std::string>*);
[[maybe_unused]] static const bool library_fits =
    build_dlpar_compiled_with_the_same_standard_library(nullptr);
#endif

// A file on the headers alone cannot call that, but it does share functions with the library.
// Linkers refuse a variable that is thread-local in one file and not in another.
#ifdef _GLIBCXX_DEBUG
[[gnu::used]] inline thread_local char all_files_must_agree_on_GLIBCXX_DEBUG;
#else
[[gnu::used]] inline char all_files_must_agree_on_GLIBCXX_DEBUG;
#endif

#if defined(_GLIBCXX_USE_CXX11_ABI) && !_GLIBCXX_USE_CXX11_ABI
[[gnu::used]] inline thread_local char all_files_must_agree_on_GLIBCXX_USE_CXX11_ABI;
#else
[[gnu::used]] inline char all_files_must_agree_on_GLIBCXX_USE_CXX11_ABI;
#endif

#ifdef _LIBCPP_VERSION
[[gnu::used]] inline thread_local char all_files_must_agree_on_stdlib;
#else
[[gnu::used]] inline char all_files_must_agree_on_stdlib;
#endif

}  // namespace dlpar::detail
// NOLINTEND(readability-identifier-naming)
