// The messages of onnx.proto that a graph needs. Their fields may come in any order.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <dlpar/core/error.hpp>
#include <dlpar/core/shape.hpp>
#include <dlpar/core/utf8.hpp>

#include <protozero/pbf_writer.hpp>

namespace dlpar::detail::onnx {

using Ints = std::vector<std::int64_t>;

enum class ElementType : std::uint8_t { float32 = 1, int32 = 6, int64 = 7 };

class Attribute {
 public:
  Attribute(const char* name, double value) {
    start(name, Type::real).add_float(f, static_cast<float>(value));
  }
  Attribute(const char* name, std::integral auto value) {
    start(name, Type::integer).add_int64(i, value);
  }
  Attribute(const char* name, const char* value) { start(name, Type::text).add_string(s, value); }
  Attribute(const char* name, ElementType type) : Attribute(name, static_cast<int>(type)) {}
  Attribute(const char* name, const Ints& values) {
    protozero::pbf_writer writer = start(name, Type::integers);
    for (const std::int64_t value : values) writer.add_int64(ints, value);
  }

  const std::string& bytes() const { return bytes_; }

 private:
  enum class Type : std::uint8_t { real = 1, integer = 2, text = 3, integers = 7 };
  static constexpr protozero::pbf_tag_type name_tag = 1, f = 2, i = 3, s = 4, ints = 8,
                                           type_tag = 20;

  protozero::pbf_writer start(const char* name, Type type) {
    protozero::pbf_writer writer(bytes_);
    writer.add_string(name_tag, name);
    writer.add_enum(type_tag, static_cast<int>(type));
    return writer;
  }

  std::string bytes_;
};

/// A `GraphProto`. Values are known by their names.
class GraphWriter {
 public:
  /// Returns its first output.
  std::string node(const char* type, const std::vector<std::string>& inputs,
                   std::initializer_list<Attribute> attributes = {},
                   std::vector<std::string> outputs = {}) {
    constexpr protozero::pbf_tag_type node_tag = 1, input = 1, output = 2, name = 3, op_type = 4,
                                      attribute = 5;
    const std::string own = fresh_name(type);
    if (outputs.empty()) outputs.push_back(own);
    protozero::pbf_writer graph(bytes_);
    protozero::pbf_writer writer(graph, node_tag);
    for (const std::string& value : inputs) writer.add_string(input, value);
    for (const std::string& value : outputs) writer.add_string(output, value);
    writer.add_string(name, own);
    writer.add_string(op_type, type);
    for (const Attribute& one : attributes) writer.add_message(attribute, one.bytes());
    return outputs[0];
  }

  std::string fresh_name(const char* kind) { return text('/', label, '/', kind, '_', count_++); }

  std::string integers(const Ints& values) { return integers(values, {std::ssize(values)}); }
  std::string integers(const Ints& values, const Shape& shape) {
    return tensor(fresh_name("integers"), ElementType::int64, shape,
                  std::as_bytes(std::span(values)));
  }
  std::string integer(std::int64_t value) { return integers({value}, {}); }

  std::string reals(std::span<const float> values, const Shape& shape) {
    return tensor(fresh_name("reals"), ElementType::float32, shape, std::as_bytes(values));
  }
  std::string real(double value) { return reals(std::vector{static_cast<float>(value)}, {}); }

  /// An initializer.
  std::string tensor(const std::string& name, ElementType type, const Shape& shape,
                     std::span<const std::byte> values) {
    constexpr protozero::pbf_tag_type initializer = 5, dims = 1, data_type = 2, name_tag = 8,
                                      raw_data = 9;
    protozero::pbf_writer graph(bytes_);
    protozero::pbf_writer writer(graph, initializer);
    for (const Index size : shape) writer.add_int64(dims, size);
    writer.add_int32(data_type, static_cast<int>(type));
    writer.add_string(name_tag, name);
    writer.add_bytes(raw_data, reinterpret_cast<const char*>(values.data()), values.size());
    return name;
  }

  /// Both have a batch axis of any size before the sample's.
  void declare_input(const std::string& name, ElementType type, const Shape& sample) {
    declare(11, name, type, sample);
  }
  void declare_output(const std::string& name, const Shape& sample) {
    declare(12, name, ElementType::float32, sample);
  }

  /// The `ModelProto` is these bytes, and then the graph's.
  std::string model_preamble(const std::map<std::string, std::string>& metadata) {
    constexpr protozero::pbf_tag_type ir_version = 1, producer_name = 2, graph = 7,
                                      opset_import = 8, metadata_props = 14, graph_name = 2;
    protozero::pbf_writer(bytes_).add_string(graph_name, "network");
    std::string bytes;
    protozero::pbf_writer model(bytes);
    model.add_int64(ir_version, 8);
    model.add_string(producer_name, "dlpar");
    protozero::pbf_writer(model, opset_import).add_int64(2, opset);
    for (const auto& [key, value] : metadata) {
      protozero::pbf_writer entry(model, metadata_props);
      entry.add_string(1, as_utf8(key));
      entry.add_string(2, as_utf8(value));
    }
    // Just the field's head, so that the weights are not copied.
    protozero::add_varint_to_buffer(
        &bytes, protozero::tag_and_type(graph, protozero::pbf_wire_type::length_delimited));
    protozero::add_varint_to_buffer(&bytes, bytes_.size());
    return bytes;
  }

  const std::string& bytes() const { return bytes_; }

  std::string label;  ///< In the names of what follows, for people who look at the graph.

 private:
  static constexpr int opset = 18;

  void declare(protozero::pbf_tag_type side, const std::string& name, ElementType type,
               const Shape& sample) {
    constexpr protozero::pbf_tag_type name_tag = 1, type_tag = 2, tensor_type = 1, elem_type = 1,
                                      shape_tag = 2, dim = 1, dim_value = 1, dim_param = 2;
    protozero::pbf_writer graph(bytes_);
    protozero::pbf_writer value(graph, side);
    value.add_string(name_tag, name);
    protozero::pbf_writer of_value(value, type_tag);
    protozero::pbf_writer of_tensor(of_value, tensor_type);
    of_tensor.add_int32(elem_type, static_cast<int>(type));
    protozero::pbf_writer shape(of_tensor, shape_tag);
    protozero::pbf_writer(shape, dim).add_string(dim_param, "batch");
    for (const Index size : sample) protozero::pbf_writer(shape, dim).add_int64(dim_value, size);
  }

  std::string bytes_;
  Index count_ = 0;
};

}  // namespace dlpar::detail::onnx
