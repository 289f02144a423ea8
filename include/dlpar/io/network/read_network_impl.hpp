#pragma once

#include <optional>
#include <string>
#include <vector>

#include <dlpar/core/lower_case.hpp>
#include <dlpar/io/formats/safetensors.hpp>
#include <dlpar/io/network/layer_reader.hpp>
#include <dlpar/io/network/library_layers.hpp>
#include <dlpar/io/network/read_network.hpp>
#include <dlpar/io/network/write_network.hpp>
#include <dlpar/nn/blocks/sequential.hpp>

namespace dlpar::detail {

/// A list of layers and blocks, or one of them.
struct JsonBlock {
  static constexpr Index most_layers = 4096;

  const JsonPlace& place;
  std::span<const Node> others = {};  ///< Its inputs after the first.

  template <class W>
  Node wire(const W& wiring, const Node& input) const {
    const Node output = place.is_list() ? wire_list(wiring, input) : wire_one(wiring, input);
    if (output.layer > most_layers)
      place.reject(text("is past the limit of ", most_layers, " layers"));
    return output;
  }

 private:
  template <class W>
  Node wire_list(const W& wiring, const Node& input) const {
    std::vector<Node> made{input};
    for (const JsonPlace& item : place.items()) {
      const auto find = [&](const char* key) {
        return item.is_list() ? std::nullopt : item.find(key);
      };
      const std::optional<JsonPlace> name = find("name");
      const std::string label = name ? name->as<std::string>() : text(made.size() - 1);
      const std::optional<JsonPlace> from = find("from");
      const std::vector<Node> inputs =
          from ? sources(wiring, *from, made) : std::vector{made.back()};
      const std::optional<JsonPlace> shared = find("shared");
      const W own = shared ? wiring.repeated(shared->as<bool>()) : wiring;
      made.push_back(own.add(PartName(std::string_view(label)),
                             JsonBlock{item, std::span(inputs).subspan(1)}, inputs[0]));
    }
    return made.back();
  }

  template <class W>
  static std::vector<Node> sources(const W& wiring, const JsonPlace& from,
                                   std::span<const Node> made) {
    std::vector<Node> inputs;
    for (const JsonPlace& source : from.items()) {
      if (inputs.size() == max_layer_inputs) from.reject("has more than 4 inputs");
      if (source.is_text()) {
        inputs.push_back(wiring.input(source.as<std::string>()));
        continue;
      }
      const Index position = LayerReader::integer_at(source);
      if (position < -1 || position + 1 >= std::ssize(made))
        source.reject("must be an earlier position in its list, or -1 for the list's input");
      inputs.push_back(made[position + 1]);
    }
    if (inputs.empty()) from.reject("is empty");
    return inputs;
  }

  template <class W>
  Node wire_one(const W& wiring, const Node& input) const {
    const std::string type = lower_case(place.at("type").as<std::string>());
    if (type == "residual") return wire_residual(wiring, input);
    if (type == "concat" && place.find("branches")) return wire_branches(wiring, input);
    std::optional<Node> output;
    std::string known;
    LibraryLayers::for_each([&]<Layer L>(L layer) {
      const std::string word = text(stored_type<L>(), ", ");
      if (known.find(' ' + word) == std::string::npos) known += word;
      if (output || lower_case(stored_type<L>()) != type) return;
      LayerReader reader(place);
      try {
        layer.list_fields({reader});
      } catch (const ShapeError& error) {
        place.reject(text("is wrong: ", error.what()));
      }
      reader.finish();
      check_size(layer, input.shape);
      output = add(wiring, layer, input);
    });
    if (!output)
      place.at("type").reject(text("cannot be ", place.at("type").as<std::string>(), "; there are ",
                                   known, "Residual"));
    if (output->shape.elements() > Index{10'000'000'000}) reject_size();
    return *output;
  }

  template <class W, Layer L>
  Node add(const W& wiring, const L& layer, const Node& input) const {
    const Shape& shape = input.shape;
    if constexpr (L::name == SumOfTwo::name) {
      return wiring.sum(input, second());
    } else if constexpr (L::name == ProductOfTwo::name) {
      return wiring.multiply(input, second());
    } else if constexpr (std::same_as<L, Concatenation>) {
      return wiring.concatenate(input, second());
    } else if constexpr (std::same_as<L, BothDirections>) {
      return join(wiring, layer, input, {shape});
    } else if constexpr (requires { layer.padding_token; }) {
      std::vector<Shape> wanted;
      if constexpr (std::same_as<L, DotProductAttention>) {
        checked_output({}, layer, shape);
        wanted.assign(2, shape.with(1, shape[1] / layer.heads * layer.key_heads));
      }
      if (layer.padding_token) wanted.push_back({shape[0]});
      return join(wiring, layer, input, wanted);
    } else {
      require_others({});
      if constexpr (requires { layer.add_to(wiring, input); }) return layer.add_to(wiring, input);
      return wiring.add(layer, input);
    }
  }

  const Node& second() const {
    if (others.size() != 1) place.reject("needs two inputs, in \"from\"");
    return others[0];
  }

  void require_others(const std::vector<Shape>& wanted) const {
    if (others.size() != wanted.size())
      place.reject(text("takes ", wanted.size() + 1, " inputs, not ", others.size() + 1));
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      if (others[i].shape != wanted[i])
        place.reject(text("takes ", wanted[i], " as its input ", i + 1, ", not ", others[i].shape));
    }
  }

  template <class W, Layer L>
  Node join(const W& wiring, const L& layer, const Node& input,
            const std::vector<Shape>& wanted) const {
    require_others(wanted);
    if (others.empty()) return wiring.join(layer, input);
    if (others.size() == 1) return wiring.join(layer, input, others[0]);
    return others.size() == 2 ? wiring.join(layer, input, others[0], others[1])
                              : wiring.join(layer, input, others[0], others[1], others[2]);
  }

  /// So that the FLOPs of all layers, and a batch of activations, can be counted in 64 bits.
  template <Layer L>
  void check_size(const L& layer, const Shape& input) const {
    Shape output;
    try {
      output = layer.output_shape(input);
    } catch (const ShapeError&) {
      return;  // The wiring says which layer it is.
    }
    double terms = 1;
    if constexpr (requires { layer.kernel; }) terms = static_cast<double>(layer.kernel.area());
    if constexpr (requires { layer.bias; } || std::same_as<L, LocalResponseNorm>)
      terms *= static_cast<double>(features_of(input));
    if constexpr (std::same_as<L, DotProductAttention>) terms = static_cast<double>(input[0]);
    auto outputs = static_cast<double>(output.elements());
    if constexpr (requires { layer.output_padding; })
      outputs =
          std::max(outputs, static_cast<double>(rows_in(input)) * static_cast<double>(output[0]));
    if (outputs > 1e10 || outputs * terms > 1e14) reject_size();
  }

  [[noreturn]] void reject_size() const {
    place.reject("has more than 10^10 outputs, or 10^14 products, for a sample");
  }

  template <class W>
  Node wire_residual(const W& wiring, const Node& input) const {
    place.allow_only({"type", "name", "from", "shared", "body", "projection"});
    require_others({});
    const Node changed = wiring.add(JsonBlock{place.at("body")}, input);
    const std::optional<JsonPlace> projection = place.find("projection");
    return wiring.sum(changed,
                      projection ? wiring.add("downsample", JsonBlock{*projection}, input) : input);
  }

  template <class W>
  Node wire_branches(const W& wiring, const Node& input) const {
    place.allow_only({"type", "name", "from", "shared", "branches"});
    require_others({});
    const std::vector<JsonPlace> branches = place.at("branches").items();
    if (branches.empty()) place.at("branches").reject("is empty");
    Node joined = wiring.add(0, JsonBlock{branches[0]}, input);
    for (std::size_t i = 1; i < branches.size(); ++i) {
      joined = wiring.concatenate(joined, wiring.add(i, JsonBlock{branches[i]}, input));
      if (joined.shape.elements() > Index{10'000'000'000} || joined.layer >= most_layers)
        place.reject("is past the limit of 10^10 outputs, or of 4096 layers");
    }
    return joined;
  }
};

inline Shape shape_at(const JsonPlace& place) {
  std::vector<Index> sizes;
  for (const JsonPlace& size : place.items()) sizes.push_back(size.as<Index>());
  const Shape shape = Input(Shape(sizes)).shape;
  if (shape.elements() > Index{10'000'000'000}) place.reject("is past 10^10 values");
  return shape;
}

inline std::vector<Field> fields_at(const JsonPlace& list) {
  std::vector<Field> fields;
  for (const JsonPlace& item : list.items()) {
    if (fields.size() == JsonBlock::most_layers) list.reject("is past the limit of 4096");
    item.allow_only({"name", "shape"});
    fields.push_back({item.at("name").as<std::string>(), shape_at(item.at("shape"))});
  }
  return fields;
}

struct JsonNetwork {
  const JsonPlace& top;
  Inputs inputs;

  template <class W>
  Node wire(const W& wiring, const Node& input) const {
    const Node output = wiring.add(JsonBlock{top.at("layers")}, wiring.add(inputs, input));
    if (const std::optional<JsonPlace> outputs = top.find("outputs"))
      wiring.name_outputs(fields_at(*outputs), output);
    return output;
  }
};

inline NamedGraph graph_at(const JsonPlace& top, const std::filesystem::path& path) {
  const bool has_several = top.find("inputs").has_value();
  top.allow_only({"name", has_several ? "inputs" : "input", "layers", "outputs"});
  const Inputs inputs(has_several ? fields_at(top.at("inputs"))
                                  : std::vector<Field>{{"", shape_at(top.at("input"))}});
  if (top.at("layers").items().empty()) top.at("layers").reject("is empty");
  GraphBuilder<void> graph(inputs.shape());
  graph.add(PartName{}, JsonNetwork{top, inputs});
  const std::optional<JsonPlace> name = top.find("name");
  return {name ? name->as<std::string>() : path.stem().string(), std::move(graph)};
}

DLPAR_INLINE NamedGraph read_model_graph(const std::filesystem::path& path) {
  const io::Safetensors file(path);
  const auto stored = file.metadata().find(network_key);
  if (stored == file.metadata().end()) {
    reject_file(path,
                "does not hold its network, so give that too; the network has a layer that is not "
                "the library's, or another program or version 0.1 wrote the file");
  }
  try {
    return graph_at(JsonPlace(parse_json(stored->second)), path);
  } catch (const Error& error) {
    reject_file(path, "its network: ", error.what());
  }
}

DLPAR_INLINE NamedGraph read_graph(const std::filesystem::path& path) {
  if (path.extension() == ".safetensors") return read_model_graph(path);
  std::optional<NamedGraph> result;
  read_json(path, [&](const JsonPlace& top) { result = graph_at(top, path); });
  return std::move(result).value();
}

}  // namespace dlpar::detail
