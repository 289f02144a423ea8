// A layer, a loss or an optimizer tells its settings as text, such as "stride=2x2 groups=1". Files
// keep it, so a setting that is added must be written only when it differs from its default.
#pragma once

#include <concepts>
#include <initializer_list>
#include <string>

#include <dlpar/core/number_text.hpp>
#include <dlpar/core/window.hpp>

namespace dlpar::detail {

struct SettingWords {
  SettingWords(const char* name, double value) : words(text(name, '=', exact_text(value))) {}
  SettingWords(const char* name, Index value) : words(text(name, '=', value)) {}
  SettingWords(const char* name, bool value) : words(text(name, value ? "=true" : "=false")) {}
  SettingWords(const char* name, Size2 value)
      : words(text(name, '=', value.height, 'x', value.width)) {}

  std::string words;
};

inline std::string joined(const std::string& first, const std::string& second) {
  return first.empty() || second.empty() ? first + second : first + ' ' + second;
}

inline std::string list_settings(std::initializer_list<SettingWords> settings) {
  std::string all;
  for (const SettingWords& setting : settings) all = joined(all, setting.words);
  return all;
}

template <class Part>
concept TellsSettings = requires(const Part& part) {
  { part.settings() } -> std::convertible_to<std::string>;
};

template <class Part>
concept TellsTrainingSettings = requires(const Part& part) {
  { part.training_settings() } -> std::convertible_to<std::string>;
};

template <class Part>
concept TellsName = requires { std::string(Part::name); };

template <std::copy_constructible Part>
std::string settings_of([[maybe_unused]] const Part& part) {
  if constexpr (TellsSettings<Part>) return part.settings();
  return {};
}

template <std::copy_constructible Part>
std::string training_settings_of([[maybe_unused]] const Part& part) {
  if constexpr (TellsTrainingSettings<Part>) return part.training_settings();
  return {};
}

/// "AdamW lr=0.001 ..."
template <std::copy_constructible Part>
std::string name_and_settings_of(const Part& part) {
  std::string name = "one without a name";
  if constexpr (TellsName<Part>) name = std::string(Part::name);
  return joined(name, settings_of(part));
}

}  // namespace dlpar::detail
