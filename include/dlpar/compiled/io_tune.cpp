// Journals and reports of a search.

#include <dlpar/tune/files/journal_impl.hpp>
#include <dlpar/tune/files/search_report_impl.hpp>
