// A whole network as an ONNX model: its inputs and outputs around its layers.
#pragma once

#include <algorithm>
#include <filesystem>
#include <string>
#include <vector>

#include <dlpar/core/finite.hpp>
#include <dlpar/io/atomic_file.hpp>
#include <dlpar/io/checkpoint/model_metadata.hpp>
#include <dlpar/io/onnx/sequence_layers.hpp>
#include <dlpar/serve/model_info.hpp>

namespace dlpar::detail::onnx {

class Exporter {
 public:
  /// It borrows all three, and throws what cannot be exported.
  Exporter(const Graph& graph, const ModelInfo& info, FunctionRef<bool(Index)> is_folded)
      : graph_(graph), info_(info), t_(graph, is_folded) {
    for (const Graph::Parameter& parameter : graph.parameters())
      names_.insert(as_utf8(parameter.name));
    add_inputs();
    for (Index n = 0; n < std::ssize(graph.layers()); ++n) add_layer(n);
    add_outputs();
    Index weights = 0;
    for (const Index p : t_.used)
      weights += graph.parameters()[p].spec.shape.elements() * Index{sizeof(float)};
    constexpr Index most_bytes = 2'140'000'000;  // With room for the weights' names.
    if (weights + std::ssize(t_.bytes()) > most_bytes)
      throw Error(text("an ONNX file holds up to 2 GiB, but the weights have ", weights, " bytes"));
  }

  bool needs(Index parameter) const { return t_.used.contains(parameter); }

  void add_weights(Index p, const Buffer& values) {
    const Graph::Parameter& parameter = graph_.parameters()[p];
    std::vector<float> narrow(values.count);
    for (Index i = 0; i < values.count; ++i) narrow[i] = static_cast<float>(real_at(values, i));
    if (!std::ranges::all_of(narrow, [](float value) { return is_finite(value); }))
      throw Error(text(parameter.name, " is not finite"));
    t_.tensor(as_utf8(parameter.name), ElementType::float32, parameter.spec.shape,
              std::as_bytes(std::span(narrow)));
  }

  void save(const std::filesystem::path& path) {
    Metadata metadata = to_metadata(info_, {});
    metadata.erase("dlpar.model");
    const std::string preamble = t_.model_preamble(metadata);
    AtomicFile file(path);
    file.write(std::as_bytes(std::span(preamble)));
    file.write(std::as_bytes(std::span(t_.bytes())));
    file.commit();
  }

 private:
  /// ONNX has one name for each value.
  std::string claim_name(const Field& field, const char* otherwise) {
    const std::string name = std::string_view(field.name).empty() ? otherwise : as_utf8(field.name);
    if (!names_.insert(name).second)
      throw Error(
          text("ONNX needs distinct names for inputs, outputs and parameters, but two are called ",
               name));
    return name;
  }

  void add_inputs() {
    const Fields fields = graph_.inputs();
    for (Index i = 0; i < std::ssize(fields); ++i) {
      const bool is_integer = std::ranges::any_of(
          graph_.integer_inputs(),
          [&](const IntegerRun& run) { return run.elements == elements_of(fields, i); });
      inputs_.push_back({claim_name(fields[i], "input"), is_integer});
      t_.declare_input(inputs_.back().name, is_integer ? ElementType::int64 : ElementType::float32,
                       fields[i].shape);
    }
    t_.value(Graph::input) = inputs_[0];
    const auto reads_all = [&](Index reader) { return !input_taken_by(graph_.layers()[reader]); };
    if (fields.size() == 1 ||
        std::ranges::none_of(graph_.values()[Graph::input].readers, reads_all))
      return;
    std::vector<std::string> flat;
    flat.reserve(inputs_.size());
    for (const Translation::Value& input : inputs_)
      flat.push_back(t_.node("Flatten", {t_.as(ElementType::float32, input)}));
    t_.value(Graph::input) = {t_.node("Concat", flat, {{"axis", 1}})};
  }

  /// Of a slice that is just one of several inputs.
  std::optional<Index> input_taken_by(const LayerInfo& layer) const {
    const Fields fields = graph_.inputs();
    for (Index i = 0; i < std::ssize(fields) && layer.source < 0 && layer.first_of_slice; ++i) {
      if (elements_of(fields, i) ==
          Range{*layer.first_of_slice, *layer.first_of_slice + layer.output[0]})
        return i;
    }
    return std::nullopt;
  }

  void add_layer(Index n) {
    t_.select(n);
    const LayerInfo& layer = t_.layer();
    if (const std::optional<Index> i = input_taken_by(layer)) {
      t_.value(n + 1) = {t_.node("Flatten", {inputs_[*i].name}), inputs_[*i].is_integer};
    } else if (!LibraryLayers::with_type(
                   layer, [&](const auto& typed) { t_.value(n + 1) = {translate(t_, typed)}; })) {
      throw Error(
          text(layer.title(), " is not one of the library's, so ONNX has no operator for it"));
    }
  }

  /// A table's regression answers in its targets' own units.
  std::string in_own_units(const std::string& outputs) {
    if (!info_.table_transform) return outputs;
    const Shape& shape = graph_.output_shape();
    std::vector<double> at_zero(shape.elements(), 0);
    std::vector<double> at_one(shape.elements(), 1);
    info_.table_transform->restore_targets(std::span(at_zero));
    info_.table_transform->restore_targets(std::span(at_one));
    std::vector<float> scales;
    std::vector<float> means;
    for (std::size_t i = 0; i < at_zero.size(); ++i) {
      scales.push_back(static_cast<float>(at_one[i] - at_zero[i]));
      means.push_back(static_cast<float>(at_zero[i]));
    }
    return t_.node("Add",
                   {t_.node("Mul", {outputs, t_.reals(scales, shape)}), t_.reals(means, shape)});
  }

  void add_outputs() {
    t_.label.clear();
    const Fields fields = graph_.outputs();
    const std::string all = in_own_units(t_.as(ElementType::float32, t_.value(graph_.output())));
    for (Index i = 0; i < std::ssize(fields); ++i) {
      const std::string own =
          fields.size() == 1
              ? all
              : t_.reshape_samples(t_.slice(all, elements_of(fields, i), 1), fields[i].shape);
      t_.declare_output(t_.node("Identity", {own}, {}, {claim_name(fields[i], "output")}),
                        fields[i].shape);
    }
  }

  const Graph& graph_;
  const ModelInfo& info_;
  Translation t_;
  std::vector<Translation::Value> inputs_;
  std::set<std::string> names_;
};

}  // namespace dlpar::detail::onnx
