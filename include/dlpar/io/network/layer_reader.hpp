#pragma once

#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include <dlpar/graph/layer_fields.hpp>
#include <dlpar/io/formats/json_file.hpp>

namespace dlpar::detail {

/// Sets the fields of one layer that a JSON object has, and then refuses any others.
class LayerReader final : public FieldVisitor {
 public:
  explicit LayerReader(const JsonPlace& place) : place_(place) {}

  void finish() const { place_.allow_only(known_); }

  void visit(const char* key, bool& value) override { read(key, value); }
  void visit(const char* key, double& value) override { read(key, value); }
  void visit(const char* key, std::string& value) override { read(key, value); }

  void visit(const char* key, Index& value) override {
    if (const std::optional<JsonPlace> found = find(key)) value = integer_at(*found);
  }
  void visit(const char* key, std::optional<Index>& value) override {
    if (const std::optional<JsonPlace> found = find(key)) value = integer_at(*found);
  }
  void visit(const char* key, std::vector<Index>& values) override {
    const std::optional<JsonPlace> found = find(key);
    if (!found) return;
    values.clear();
    for (const JsonPlace& item : found->items()) values.push_back(integer_at(item));
  }

  void visit(const char* key, Size2& size) override {
    const std::optional<JsonPlace> found = find(key);
    if (!found) return;
    if (!found->is_list()) return void(size = found->as<Index>());
    const std::vector<JsonPlace> sides = found->items();
    if (sides.size() != 2) found->reject("must be a number, or a height and a width");
    size = {sides[0].as<Index>(), sides[1].as<Index>()};
  }

  static Index integer_at(const JsonPlace& place) {
    const auto number = place.as<double>();
    if (std::abs(number) > 1 << 30 || number != std::floor(number))
      place.reject("must be a whole number from -2^30 to 2^30");
    return static_cast<Index>(number);
  }

 private:
  std::optional<JsonPlace> find(const char* key) {
    known_.emplace_back(key);
    return place_.find(key);
  }

  template <class T>
  void read(const char* key, T& value) {
    if (const std::optional<JsonPlace> found = find(key)) found->read(value);
  }

  const JsonPlace& place_;
  std::vector<std::string_view> known_{"type", "name", "from", "shared"};
};

}  // namespace dlpar::detail
