#pragma once

#include <nlohmann/json.hpp>

namespace dlpar::detail {

/// For files that people read: keys stay in the order that they are given. `dump` throws at text
/// that is not UTF-8, so a user's names go through `as_utf8`. What <dlpar/io.hpp> includes uses
/// `nlohmann::json` alone, since each kind takes most of a second to compile.
using Json = nlohmann::ordered_json;

}  // namespace dlpar::detail
