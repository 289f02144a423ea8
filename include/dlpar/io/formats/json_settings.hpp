// Settings in the JSON files that Hugging Face's libraries write.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <dlpar/io/formats/json_file.hpp>

namespace dlpar::detail {

/// Python writes null for what is not set.
inline std::optional<JsonPlace> setting_of(const JsonPlace& object, const std::string& key) {
  const std::optional<JsonPlace> found = object.find(key);
  return found && found->is_null() ? std::nullopt : found;
}

inline bool flag_of(const JsonPlace& object, const std::string& key, bool otherwise = false) {
  const std::optional<JsonPlace> flag = setting_of(object, key);
  return flag ? flag->as<bool>() : otherwise;
}

inline void refuse_flag(const JsonPlace& object, const std::string& key) {
  if (flag_of(object, key)) object.at(key).reject("is true, which is not supported");
}

[[noreturn]] inline void refuse_choice(const JsonPlace& choice, std::string_view supported) {
  choice.reject(text("is \"", choice.as<std::string>(), "\", but dlpar supports ", supported));
}

}  // namespace dlpar::detail
