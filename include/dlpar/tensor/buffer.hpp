// Numbers without their type, so that policies and the trainer are compiled only once.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <iterator>
#include <span>
#include <type_traits>

#include <dlpar/tensor/view.hpp>

namespace dlpar {

namespace detail {

template <class R>
concept OnDevice = requires { requires std::remove_cvref_t<R>::on_device; };

}  // namespace detail

/// Numbers without gaps: a span, a vector, an array, a `Tensor`, a contiguous view, or a span of a
/// device's memory.
template <class R>
concept ReadableNumbers = requires(R& values) {
  std::size(values);
  requires std::is_arithmetic_v<std::remove_pointer_t<decltype(std::data(values))>>;
  requires TensorLike<R> || detail::OnDevice<R> ||
               std::contiguous_iterator<decltype(std::begin(values))>;
};

template <ReadableNumbers R>
using NumberOf = std::remove_pointer_t<decltype(std::data(std::declval<R&>()))>;

template <class R>
concept Numbers = ReadableNumbers<R> && !std::is_const_v<NumberOf<R>>;

struct NumberType {
  enum class Kind : std::uint8_t { natural, integer, real };

  Kind kind = Kind::natural;
  std::uint8_t size = 1;  ///< In bytes.

  template <class T>
  static constexpr NumberType of() {
    if (std::is_floating_point_v<T>) return {Kind::real, sizeof(T)};
    return {std::is_signed_v<T> ? Kind::integer : Kind::natural, sizeof(T)};
  }

  constexpr bool operator==(const NumberType&) const = default;
};

struct Buffer {
  std::byte* data = nullptr;
  Index count = 0;
  NumberType type = {};
  bool on_device = false;  ///< Then only a group that has a stream can work on it.

  template <Numbers R>
  static Buffer of(R&& values) {
    return to_send(values);
  }

  /// For numbers that must only be read.
  template <ReadableNumbers R>
  static Buffer to_send(R&& values) {
    if constexpr (requires { values.contiguous(); }) {
      if (!values.contiguous()) throw ShapeError("a collective needs a view without gaps");
    }
    return {const_cast<std::byte*>(reinterpret_cast<const std::byte*>(std::data(values))),
            static_cast<Index>(std::size(values)), NumberType::of<NumberOf<R>>(),
            detail::OnDevice<R>};
  }

  template <class T>
  bool holds() const {
    return type == NumberType::of<T>();
  }

  template <class T>
  std::span<T> as() const {
    require_host();
    if (!holds<T>()) throw Error("the buffer holds numbers of another type");
    return {reinterpret_cast<T*>(data), static_cast<std::size_t>(count)};
  }

  Index bytes() const { return count * type.size; }
  Buffer operator[](Range elements) const {
    return {data + elements.begin * type.size, elements.size(), type, on_device};
  }

  /// From as many bytes.
  void copy_from(const std::byte* source) const {
    require_host();
    if (count > 0) std::memmove(data, source, bytes());
  }

  void require_host() const {
    if (on_device) throw Error("the buffer is in a device's memory, which the host cannot read");
  }
};

namespace detail {

/// Calls `visit` with real numbers on the host, as a span of their own type.
template <std::invocable<std::span<float>> Visit>
void visit_reals(const Buffer& reals, const Visit& visit) {
  if (reals.holds<float>()) return visit(reals.as<float>());
  if (reals.holds<double>()) return visit(reals.as<double>());
  visit(reals.as<long double>());
}

/// Of real numbers on the host.
inline double real_at(const Buffer& reals, Index i) {
  if (reals.holds<float>()) return reinterpret_cast<const float*>(reals.data)[i];
  if (reals.holds<double>()) return reinterpret_cast<const double*>(reals.data)[i];
  return static_cast<double>(reals.as<long double>()[i]);
}

inline std::span<std::byte> bytes_in(const Buffer& buffer) {
  return {buffer.data, static_cast<std::size_t>(buffer.bytes())};
}

}  // namespace detail
}  // namespace dlpar
