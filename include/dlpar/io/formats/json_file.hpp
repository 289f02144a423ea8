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

/// Refuses deep nesting and repeated keys. The parser's own callback could, but it takes quadratic
/// time on a long list of objects.
class JsonWatch final : public nlohmann::json::json_sax_t {
 public:
  bool start_object(std::size_t /*size*/) override { return enter(); }
  bool start_array(std::size_t /*size*/) override { return enter(); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }
  bool key(std::string& name) override {
    if (keys_.back().insert(name).second) return true;
    throw Error(text("has ", nlohmann::json(name).dump(), " twice in one object"));
  }

  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(number_integer_t /*value*/) override { return true; }
  bool number_unsigned(number_unsigned_t /*value*/) override { return true; }
  bool number_float(number_float_t /*value*/, const std::string& /*text*/) override { return true; }
  bool string(std::string& /*value*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }
  /// The parse that follows names it.
  bool parse_error(std::size_t /*place*/, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    return false;
  }

 private:
  bool enter() {
    constexpr std::size_t deepest = 100;
    if (keys_.size() == deepest) throw Error(text("is nested more than ", deepest, " deep"));
    keys_.emplace_back();
    return true;
  }

  bool leave() {
    keys_.pop_back();
    return true;
  }

  std::vector<std::set<std::string>> keys_;
};

/// Comments are allowed. Throws `Error`.
inline nlohmann::json parse_json(const std::string& content) {
  try {
    JsonWatch watch;
    nlohmann::json::sax_parse(content, &watch, nlohmann::json::input_format_t::json, true, true);
    return nlohmann::json::parse(content, nullptr, true, true);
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
  bool is_text() const { return value_->is_string(); }
  bool is_null() const { return value_->is_null(); }
  bool is_number() const { return value_->is_number(); }
  const nlohmann::json& value() const { return *value_; }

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

inline void require_at_most(const std::filesystem::path& path, Index mebibytes) {
  if (InputFile(path).size() > mebibytes << 20)
    reject_file(path, "is larger than ", mebibytes, " MiB");
}

/// Gives `use` the top level, and puts the path before any `Error`.
inline void read_json(const std::filesystem::path& path, FunctionRef<void(const JsonPlace&)> use,
                      Index most_mebibytes = 16) {
  require_at_most(path, most_mebibytes);
  const std::string content = read_text(path);
  if (std::ssize(content) > most_mebibytes << 20)
    reject_file(path, "is larger than ", most_mebibytes, " MiB when it is unpacked");
  try {
    use(JsonPlace(parse_json(content)));
  } catch (const Error& error) {
    reject_file(path, error.what());
  }
}

}  // namespace dlpar::detail
