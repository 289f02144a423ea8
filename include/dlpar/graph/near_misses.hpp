// An optional member of a layer whose name or signature is not quite right would be passed over in
// silence. These are the likely mistakes.
#pragma once

#include <dlpar/graph/layer.hpp>

namespace dlpar::detail {

// clang-format off
template <class L>
concept MissesParameters = !requires(const L l, const Shape s) { l.parameters(s); } && (
    requires(L l, Shape s) { l.parameters(s); } ||
    requires(L l) { l.parameters(); } ||
    requires(L l, Shape s) { l.parameter(s); } ||
    requires(L l, Shape s) { l.params(s); } ||
    requires(L l, Shape s) { l.Parameters(s); } ||
    requires(L l, Shape s) { l.get_parameters(s); } ||
    requires(L l, Shape s) { l.parameter_specs(s); });

template <class L>
concept MissesFlops = !requires(const L l, const Shape s) { l.flops(s); } && (
    requires(L l, Shape s) { l.flops(s); } ||
    requires(L l) { l.flops(); } ||
    requires(L l, Shape s) { l.flop(s); });

template <class L>
concept MissesIntegerInputs = !requires(const L l) { l.integer_inputs(); } && (
    requires(L l) { l.integer_inputs(); } ||
    requires(L l, Shape s) { l.integer_inputs(s); } ||
    requires(L l) { l.integer_input(); } ||
    requires(L l) { l.integer_inputs + 0; });

template <class L>
concept MissesDivisible = !requires { L::divisible; } && (
    requires { Divisible{L::divisable}; } ||
    requires { Divisible{L::divisibility}; });
// clang-format on

/// For what has a layer's name and is none. It passes once this has said why, so that the compiler
/// has nothing to add.
template <class L>
struct AlmostLayer {
  static constexpr bool has_output_shape = Layer<L>;
  static_assert(has_output_shape,
                "a layer is copyable, and gives its output's shape with: "
                "Shape output_shape(const Shape& input) const");
  static constexpr bool is_explained = true;
};

template <class L>
concept HasLayerName = requires { std::string_view(L::name); };

template <Layer L>
constexpr void check_optional_members() {
  // As plain values, or compilers would explain each clause.
  constexpr bool parameters = !MissesParameters<L>;
  constexpr bool flops = !MissesFlops<L>;
  constexpr bool integer_inputs = !MissesIntegerInputs<L>;
  constexpr bool divisible = !MissesDivisible<L>;
  static_assert(parameters, "a layer declares its parameters with: parameters(const Shape&) const");
  static_assert(flops, "a layer declares its cost with: flops(const Shape&) const");
  static_assert(integer_inputs, "a layer declares whole inputs with: integer_inputs() const");
  static_assert(divisible,
                "a layer declares its splits with: static constexpr Divisible divisible");
}

}  // namespace dlpar::detail
