// The JSON header of a safetensors file:
//
//   {"name": {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]}, "__metadata__": {...}}
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <dlpar/core/error.hpp>
#include <dlpar/core/index.hpp>

namespace dlpar::detail {

/// As the header has it; nothing is checked against anything else yet.
struct HeaderEntry {
  std::optional<std::string> dtype;
  std::optional<std::vector<Index>> shape;
  std::optional<std::vector<Index>> offsets;
};

struct Header {
  std::map<std::string, HeaderEntry> entries;
  std::map<std::string, std::string> metadata;
  std::vector<std::string> metadata_order;
};

/// Takes the parser's events and builds no tree. That shows repeated keys, which a tree would
/// hide, and compiles faster. Throws `Error`.
class HeaderParser {
 public:
  static Header parse(const std::string& json) {
    // The parser would take a zero byte for the end of the text.
    if (json.find('\0') != std::string::npos) throw Error("its header is not valid JSON");
    HeaderParser parser;
    nlohmann::json::sax_parse(json.data(), json.data() + json.size(), &parser);
    return {std::move(parser.entries_), std::move(parser.metadata_),
            std::move(parser.metadata_order_)};
  }

  bool start_object(std::size_t /*size*/) { return enter(depth_ < fields || ignores_field()); }
  bool end_object() { return leave(); }
  bool end_array() { return leave(); }

  bool start_array(std::size_t /*size*/) {
    const bool holds_sizes = depth_ == fields && sizes() != nullptr;
    if (holds_sizes) sizes()->emplace();
    return enter(holds_sizes || ignores_field());
  }

  bool key(std::string& key) {
    if (depth_ == names) {
      name_ = key;
      seen_fields_.clear();
      entry_ = nullptr;
      const bool is_new =
          key == "__metadata__" ? !std::exchange(seen_metadata_, true) : !entries_.contains(key);
      if (!is_new) throw Error(text("its header lists ", name_, " twice"));
      if (key != "__metadata__") entry_ = &entries_[key];
    } else if (depth_ == fields) {
      field_ = key;
      if (!seen_fields_.insert(key).second) throw Error(text(name_, " has ", field_, " twice"));
    }
    return true;
  }

  bool string(std::string& value) {
    if (depth_ == fields && entry_ != nullptr && field_ == "dtype") {
      entry_->dtype = value;
      return true;
    }
    if (depth_ != fields || entry_ != nullptr) return expect(ignores_field());
    metadata_[field_] = value;
    metadata_order_.push_back(field_);
    return true;
  }

  bool number_unsigned(std::uint64_t value) {
    if (depth_ <= fields || sizes() == nullptr) return expect(ignores_field());
    expect(value <= static_cast<std::uint64_t>(std::numeric_limits<Index>::max()));
    (*sizes())->push_back(static_cast<Index>(value));
    return true;
  }

  bool null() { return expect((depth_ == names && entry_ == nullptr) || ignores_field()); }
  bool boolean(bool /*value*/) { return expect(ignores_field()); }
  bool number_integer(std::int64_t /*value*/) { return expect(ignores_field()); }
  bool number_float(double /*value*/, const std::string& /*text*/) {
    return expect(ignores_field());
  }
  bool binary(nlohmann::json::binary_t& /*value*/) { return expect(false); }

  static bool parse_error(std::size_t position, const std::string& /*token*/,
                          const std::exception& /*error*/) {
    throw Error(text("its header is not valid JSON, at character ", position));
  }

 private:
  // Depths of nesting.
  static constexpr int names = 1;
  static constexpr int fields = 2;
  static constexpr int max_depth = 64;

  std::optional<std::vector<Index>>* sizes() const {
    if (entry_ == nullptr) return nullptr;
    if (field_ == "shape") return &entry_->shape;
    return field_ == "data_offsets" ? &entry_->offsets : nullptr;
  }

  /// Other writers may add fields to a tensor.
  bool ignores_field() const {
    return depth_ >= fields && entry_ != nullptr && field_ != "dtype" && sizes() == nullptr;
  }

  bool expect(bool allowed) const {
    if (allowed) return true;
    if (depth_ < names) throw Error("its header is not a JSON object");
    throw Error(text("its header has a wrong kind of value in ", name_,
                     depth_ >= fields ? ", " + field_ : ""));
  }

  bool enter(bool allowed) {
    expect(allowed && depth_ < max_depth);
    ++depth_;
    return true;
  }

  bool leave() {
    --depth_;
    return true;
  }

  std::map<std::string, HeaderEntry> entries_;
  std::map<std::string, std::string> metadata_;
  std::vector<std::string> metadata_order_;
  std::set<std::string> seen_fields_;
  std::string name_;
  std::string field_;
  HeaderEntry* entry_ = nullptr;  // null inside the metadata
  int depth_ = 0;
  bool seen_metadata_ = false;
};

}  // namespace dlpar::detail
