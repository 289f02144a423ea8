// JSON files that people write by hand: every mistake is named, with its place.
#pragma once

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <dlpar/io/formats/text_file.hpp>

namespace dlpar::detail {

/// Comments are allowed. Throws `Error`.
inline nlohmann::json parse_json(const std::string& content) {
  using Kind = nlohmann::json::parse_event_t;
  constexpr int deepest = 100;
  std::vector<std::set<std::string>> keys;
  const auto watch = [&](int depth, Kind event, const nlohmann::json& value) {
    if (depth > deepest) throw Error(text("is nested more than ", deepest, " deep"));
    if (event == Kind::object_start) keys.emplace_back();
    if (event == Kind::object_end) keys.pop_back();
    if (event == Kind::key && !keys.back().insert(value.get<std::string>()).second)
      throw Error(text("has ", value.dump(), " twice in one object"));
    return true;
  };
  try {
    return nlohmann::json::parse(content, watch, true, true);
  } catch (const nlohmann::json::exception& error) {
    const std::string_view cause = error.what();
    throw Error(text("is not valid JSON: ", cause.substr(cause.find(' ') + 1)));
  }
}

/// A value and the way to it, such as "layers[3].kernel". Throws `Error`.
class JsonPlace {
 public:
  explicit JsonPlace(const nlohmann::json& value, std::string place = "")
      : value_(&value), place_(std::move(place)) {}

  [[noreturn]] void reject(std::string_view cause) const {
    throw Error(text(place_.empty() ? "the top level" : place_, ' ', cause));
  }

  bool is_list() const { return value_->is_array(); }

  std::optional<JsonPlace> find(const std::string& key) const {
    require(value_->is_object(), "an object");
    const auto found = value_->find(key);
    if (found == value_->end()) return std::nullopt;
    return JsonPlace(*found, place_.empty() ? key : place_ + '.' + key);
  }

  JsonPlace at(const std::string& key) const {
    if (const std::optional<JsonPlace> found = find(key)) return *found;
    reject(text("needs \"", key, '"'));
  }

  std::vector<std::string> keys() const {
    require(value_->is_object(), "an object");
    std::vector<std::string> all;
    for (auto field = value_->begin(); field != value_->end(); ++field) all.push_back(field.key());
    return all;
  }

  /// So that a misspelt key is not taken for a missing one.
  void allow_only(const std::vector<std::string_view>& known) const {
    for (const std::string& key : keys()) {
      if (std::find(known.begin(), known.end(), key) != known.end()) continue;
      std::string list;
      for (const std::string_view name : known) list += text(list.empty() ? "" : ", ", name);
      reject(text("has no \"", key, "\"; it has ", list));
    }
  }

  std::vector<JsonPlace> items() const {
    require(is_list(), "a list");
    std::vector<JsonPlace> all;
    for (const nlohmann::json& item : *value_)
      all.emplace_back(item, text(place_, '[', all.size(), ']'));
    return all;
  }

  void read(double& to) const {
    require(value_->is_number(), "a number");
    to = value_->get<double>();
  }
  void read(bool& to) const {
    require(value_->is_boolean(), "true or false");
    to = value_->get<bool>();
  }
  void read(std::string& to) const {
    require(value_->is_string(), "text");
    to = value_->get<std::string>();
  }
  void read(Index& to) const {
    const double number = value_->is_number() ? value_->get<double>() : -1;
    require(number >= 0 && number <= 1 << 30 && number == std::floor(number),
            "a whole number from 0 to 2^30");
    to = static_cast<Index>(number);
  }

  template <class T>
  T as() const {
    T value{};
    read(value);
    return value;
  }

 private:
  void require(bool is_right, const char* kind) const {
    if (!is_right) reject(text("must be ", kind));
  }

  const nlohmann::json* value_;
  std::string place_;
};

/// Gives `use` the top level, and puts the path before any `Error`.
inline void read_json(const std::filesystem::path& path, FunctionRef<void(const JsonPlace&)> use) {
  constexpr Index largest = 16 << 20;
  if (InputFile(path).size() > largest) reject_file(path, "is larger than 16 MiB");
  const std::string content = read_text(path);
  try {
    use(JsonPlace(parse_json(content)));
  } catch (const Error& error) {
    reject_file(path, error.what());
  }
}

}  // namespace dlpar::detail
