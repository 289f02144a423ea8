// A graph as the JSON of docs/network-files.md.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include <dlpar/core/utf8.hpp>
#include <dlpar/graph/graph.hpp>
#include <dlpar/io/formats/json.hpp>

namespace dlpar::detail {

/// Where a model's file has it.
inline constexpr const char* network_key = "dlpar.layers";

class LayerWriter final : public FieldVisitor {
 public:
  explicit LayerWriter(nlohmann::json& layer) : layer_(layer) {}

  void visit(const char* key, bool& value) override { layer_[key] = value; }
  void visit(const char* key, Index& value) override { layer_[key] = value; }
  void visit(const char* key, double& value) override { layer_[key] = value; }
  void visit(const char* key, Size2& value) override { layer_[key] = {value.height, value.width}; }
  void visit(const char* key, std::vector<Index>& value) override { layer_[key] = value; }
  void visit(const char* key, std::string& value) override { layer_[key] = as_utf8(value); }
  void visit(const char* key, std::optional<Index>& value) override {
    if (value) layer_[key] = *value;
  }

 private:
  nlohmann::json& layer_;
};

inline nlohmann::json json_of(const Shape& shape) {
  return std::vector<Index>(shape.begin(), shape.end());
}

inline nlohmann::json json_of(Fields fields) {
  nlohmann::json list = nlohmann::json::array();
  for (const Field& field : fields)
    list.push_back({{"name", as_utf8(field.name)}, {"shape", json_of(field.shape)}});
  return list;
}

/// One flat list. Nothing, if a layer is not the library's.
inline std::optional<std::string> network_text(const Graph& graph) {
  nlohmann::json layers = nlohmann::json::array();
  for (const LayerInfo& info : graph.layers()) {
    if (!info.list_fields) return std::nullopt;
    nlohmann::json layer{{"type", info.stored_type}, {"name", as_utf8(info.path)}};
    if (info.source + 1 != std::ssize(layers) || info.joins()) {
      layer["from"] = info.other_sources;
      layer["from"].insert(layer["from"].begin(), info.source);
    }
    if (info.is_repeated) layer["shared"] = true;
    LayerWriter writer(layer);
    info.list_fields(writer);
    layers.push_back(std::move(layer));
  }
  nlohmann::json top{{"layers", std::move(layers)}};
  const auto has_names = [](Fields fields) { return !std::string_view(fields[0].name).empty(); };
  if (has_names(graph.outputs())) top["outputs"] = json_of(graph.outputs());
  if (has_names(graph.inputs())) {
    top["inputs"] = json_of(graph.inputs());
  } else {
    top["input"] = json_of(graph.input_shape());
  }
  return top.dump();
}

}  // namespace dlpar::detail
