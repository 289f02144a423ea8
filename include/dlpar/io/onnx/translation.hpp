// A graph on its way to ONNX's operators, whose images are [batch, channels, height, width].
#pragma once

#include <set>
#include <string>
#include <vector>

#include <dlpar/graph/graph.hpp>
#include <dlpar/io/onnx/graph_writer.hpp>

namespace dlpar::detail::onnx {

/// The writer, with the layer that is being translated.
class Translation : public GraphWriter {
 public:
  /// It borrows both.
  Translation(const Graph& graph, FunctionRef<bool(Index)> is_folded)
      : graph_(graph), is_folded_(is_folded), values_(graph.values().size()) {}

  const Graph& graph() const { return graph_; }
  Index number() const { return number_; }
  const LayerInfo& layer() const { return graph_.layers()[number_]; }
  const Shape& shape() const { return layer().input; }
  const Shape& shape_of_input(Index k) const {
    return graph_.values()[graph_.nodes()[number_].inputs[k]].shape;
  }

  void select(Index layer) {
    number_ = layer;
    label = as_utf8(graph_.layers()[layer].path);
  }

  struct Value {
    std::string name;
    bool is_integer = false;
  };
  Value& value(Index v) { return values_[v]; }

  std::string as(ElementType type, const Value& given) {
    return given.is_integer == (type == ElementType::int64) ? given.name : cast(given.name, type);
  }
  std::string x(Index k = 0) {
    return as(ElementType::float32, values_[graph_.nodes()[number_].inputs[k]]);
  }
  std::string tokens(Index k) {
    return as(ElementType::int64, values_[graph_.nodes()[number_].inputs[k]]);
  }

  /// The name of that parameter of a layer, which is then among the `used`.
  std::string parameter(Index which) { return parameter(which, number_); }
  std::string parameter(Index which, Index layer) {
    const Index p = graph_.nodes()[layer].parameters.begin + which;
    const Index owner = graph_.parameters()[p].owner.value_or(p);
    used.insert(owner);
    return as_utf8(graph_.parameters()[owner].name);
  }

  bool is_folded() const { return is_folded_(number_); }

  /// Of a product. Empty if it has none.
  std::string bias() {
    if (is_folded_(number_ + 1)) return parameter(1, number_ + 1);
    return layer().parameters.size() > 1 ? parameter(1) : "";
  }

  std::string cast(const std::string& given, ElementType type) {
    return node("Cast", {given}, {{"to", type}});
  }
  std::string reshape(const std::string& given, const Ints& sizes) {
    return node("Reshape", {given, integers(sizes)});
  }
  std::string permute(const std::string& given, const Ints& order) {
    return node("Transpose", {given}, {{"perm", order}});
  }
  std::string gather(const std::string& given, const std::string& places, int axis) {
    return node("Gather", {given, places}, {{"axis", axis}});
  }

  std::string reshape_samples(const std::string& given, const Shape& sample) {
    Ints sizes{0};  // which keeps the batch
    sizes.insert(sizes.end(), sample.begin(), sample.end());
    return reshape(given, sizes);
  }

  std::string slice(const std::string& given, Range range, int axis) {
    return node("Slice", {given, integers({range.begin}), integers({range.end}), integers({axis})});
  }

  std::set<Index> used;

 private:
  const Graph& graph_;
  FunctionRef<bool(Index)> is_folded_;
  std::vector<Value> values_;
  Index number_ = 0;
};

}  // namespace dlpar::detail::onnx
