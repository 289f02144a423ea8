#pragma once

#include <nlohmann/json.hpp>

namespace dlpar::detail {

/// What dlpar writes. Keys stay in the order that they are given. `dump` throws at text that is not
/// UTF-8, so a user's names go through `as_utf8`.
using Json = nlohmann::ordered_json;

}  // namespace dlpar::detail
