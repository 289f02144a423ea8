#pragma once

#include <array>
#include <optional>
#include <vector>

#include <dlpar/core/lower_case.hpp>
#include <dlpar/io/formats/json_file.hpp>
#include <dlpar/nn/layers/activations.hpp>
#include <dlpar/nn/layers/layer_norm.hpp>
#include <dlpar/nn/layers/layer_scale.hpp>
#include <dlpar/nn/layers/pixel_linear.hpp>
#include <dlpar/nn/layers/relu.hpp>
#include <dlpar/nn/layers/stochastic_depth.hpp>
#include <dlpar/nn/models/classics.hpp>
#include <dlpar/perf/files/network_file.hpp>

namespace dlpar::detail {

/// Reads the fields of one layer, and then refuses any others.
class LayerFields {
 public:
  explicit LayerFields(const JsonPlace& place) : place_(place) {}

  template <class T>
  LayerFields& operator()(const char* key, T& field) {
    known_.emplace_back(key);
    if (const std::optional<JsonPlace> found = place_.find(key)) read(*found, field);
    return *this;
  }

  void finish() const { place_.allow_only(known_); }

 private:
  template <class T>
  static void read(const JsonPlace& place, T& field) {
    place.read(field);
  }

  static void read(const JsonPlace& place, Size2& size) {
    if (!place.is_list()) return void(size = place.as<Index>());
    const std::vector<JsonPlace> sides = place.items();
    if (sides.size() != 2) place.reject("must be a number, or a height and a width");
    size = {sides[0].as<Index>(), sides[1].as<Index>()};
  }

  const JsonPlace& place_;
  std::vector<std::string_view> known_{"type", "name"};
};

inline void read_fields(LayerFields& read, Conv2d& to) {
  read("channels", to.channels)("kernel", to.kernel)("stride", to.stride)("padding", to.padding);
  read("dilation", to.dilation)("groups", to.groups)("bias", to.bias);
}
inline void read_fields(LayerFields& read, Linear& to) {
  read("features", to.features)("bias", to.bias);
}
template <PoolProblem::Kind Kind>
void read_fields(LayerFields& read, Pool2d<Kind>& to) {
  read("kernel", to.kernel);
  to.stride = to.kernel;
  read("stride", to.stride)("padding", to.padding);
}
inline void read_fields(LayerFields& read, Dropout& to) { read("p", to.p); }
inline void read_fields(LayerFields& read, StochasticDepth& to) { read("p", to.p); }
inline void read_fields(LayerFields& read, LayerScale& to) { read("initial", to.initial); }
inline void read_fields(LayerFields& read, PixelLinear& to) {
  read("features", to.features)("bias", to.bias);
}
inline void read_fields(LayerFields& read, LayerNorm& to) { read("eps", to.eps); }
inline void read_fields(LayerFields& read, BatchNorm& to) {
  read("group", to.group)("frozen", to.frozen)("momentum", to.momentum)("eps", to.eps);
}
inline void read_fields(LayerFields& read, LocalResponseNorm& to) {
  read("size", to.size)("alpha", to.alpha)("beta", to.beta)("k", to.k);
}

/// A list of layers and blocks, or one of them.
struct JsonBlock {
  static constexpr Index most_layers = 4096;

  const JsonPlace& place;

  template <class W>
  Node wire(const W& wiring, const Node& input) const {
    if (input.layer >= most_layers)
      place.reject(text("is past the limit of ", most_layers, " layers"));
    if (!place.is_list()) return wire_one(wiring, input);
    Node x = input;
    Index position = 0;
    for (const JsonPlace& item : place.items()) {
      const std::optional<JsonPlace> name = item.is_list() ? std::nullopt : item.find("name");
      const std::string label = name ? name->as<std::string>() : text(position);
      x = wiring.add(PartName(std::string_view(label)), JsonBlock{item}, x);
      ++position;
    }
    return x;
  }

 private:
  template <class W>
  Node wire_one(const W& wiring, const Node& input) const {
    const auto type = place.at("type").as<std::string>();
    if (lower_case(type) == "residual") return wire_residual(wiring, input);
    if (lower_case(type) == "concat") return wire_concat(wiring, input);
    std::optional<Node> output;
    std::string known;
    const auto offer = [&]<Layer L>(L layer) {
      known += text(L::name, ", ");
      if (lower_case(L::name) != lower_case(type)) return;
      LayerFields fields(place);
      if constexpr (!std::is_empty_v<L>) read_fields(fields, layer);
      fields.finish();
      check_size(layer, input.shape);
      output = wiring.add(layer, input);
    };
    [&](const auto&... layers) { (offer(layers), ...); }(
        Conv2d{}, Linear{}, MaxPool2d{}, AvgPool2d{}, GlobalAvgPool{}, Flatten{}, ReLU{}, ReLU6{},
        GELU{}, SiLU{}, Tanh{}, Sigmoid{}, Dropout{}, BatchNorm{}, LayerNorm{}, LocalResponseNorm{},
        PixelLinear{}, LayerScale{}, StochasticDepth{});
    if (output) return *output;
    place.at("type").reject(text("cannot be ", type, "; there are ", known, "Residual, Concat"));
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
    if constexpr (L::name == Linear::name || L::name == Conv2d::name ||
                  L::name == PixelLinear::name || L::name == LocalResponseNorm::name)
      terms *= static_cast<double>(input[0]);
    const auto outputs = static_cast<double>(output.elements());
    if (outputs > 1e10 || outputs * terms > 1e14)
      place.reject("has more than 10^10 outputs, or 10^14 products, for a sample");
  }

  template <class W>
  Node wire_residual(const W& wiring, const Node& input) const {
    place.allow_only({"type", "name", "body", "projection"});
    const Node changed = wiring.add(JsonBlock{place.at("body")}, input);
    const std::optional<JsonPlace> projection = place.find("projection");
    return wiring.sum(changed,
                      projection ? wiring.add("downsample", JsonBlock{*projection}, input) : input);
  }

  template <class W>
  Node wire_concat(const W& wiring, const Node& input) const {
    place.allow_only({"type", "name", "branches"});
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

inline perf::Network network_from(const JsonPlace& top) {
  top.allow_only({"name", "input", "layers"});
  std::vector<Index> sizes;
  for (const JsonPlace& size : top.at("input").items()) sizes.push_back(size.as<Index>());
  if (sizes.size() != 1 && sizes.size() != 3)
    top.at("input").reject("must be [features] or [channels, height, width]");
  const Input input{Shape(sizes)};
  if (input.shape.elements() > Index{10'000'000'000})
    top.at("input").reject("is past 10^10 values");
  if (top.at("layers").items().empty()) top.at("layers").reject("is empty");
  return {input, JsonBlock{top.at("layers")}};
}

}  // namespace dlpar::detail

namespace dlpar::io {

DLPAR_INLINE NamedNetwork read_network(const std::filesystem::path& path) {
  std::optional<NamedNetwork> result;
  detail::read_json(path, [&](const detail::JsonPlace& top) {
    const std::optional<detail::JsonPlace> name = top.find("name");
    result = {name ? name->as<std::string>() : path.stem().string(), detail::network_from(top)};
  });
  return std::move(result).value();
}

}  // namespace dlpar::io
