// Converts the values of an NPY file. A real type may round; any other loss is an error.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <limits>
#include <span>
#include <type_traits>
#include <utility>

#include <dlpar/core/compiled.hpp>
#include <dlpar/core/finite.hpp>
#include <dlpar/core/function_ref.hpp>
#include <dlpar/io/formats/npy_header.hpp>

namespace dlpar::detail {

template <class To, class From>
bool survives_conversion(From value) {
  using Limits = std::numeric_limits<To>;
  if constexpr (std::floating_point<To> && std::floating_point<From>) {
    return !is_finite(value) || std::abs(value) <= Limits::max();
  } else if constexpr (std::floating_point<To>) {
    return true;
  } else if constexpr (std::floating_point<From>) {
    return is_finite(value) && value == std::trunc(value) &&
           value >= static_cast<From>(Limits::lowest()) &&
           value < std::ldexp(From{1}, Limits::digits);
  } else {
    return std::cmp_greater_equal(value, +Limits::lowest()) &&
           std::cmp_less_equal(value, +Limits::max());
  }
}

/// The bits of a `float16`.
enum class NpyHalf : std::uint16_t {};

/// Some values of a file, as they are stored.
struct NpyRun {
  const std::filesystem::path& path;
  NpyType type;
  const std::byte* bytes;
  Index first;  ///< For messages.

  template <class T>
  void convert(std::span<T> out) const {
    const auto is = [&](char kind, Index size) { return type.kind == kind && type.bytes == size; };
    if (is('b', 1) || is('u', 1)) convert_from<std::uint8_t>(out);
    if (is('u', 2)) convert_from<std::uint16_t>(out);
    if (is('u', 4)) convert_from<std::uint32_t>(out);
    if (is('u', 8)) convert_from<std::uint64_t>(out);
    if (is('i', 1)) convert_from<std::int8_t>(out);
    if (is('i', 2)) convert_from<std::int16_t>(out);
    if (is('i', 4)) convert_from<std::int32_t>(out);
    if (is('i', 8)) convert_from<std::int64_t>(out);
    if (is('f', 2)) convert_from<NpyHalf>(out);
    if (is('f', 4)) convert_from<float>(out);
    if (is('f', 8)) convert_from<double>(out);
  }

 private:
  static float widened(NpyHalf half);
  template <class Stored>
  static auto widened(Stored value) {
    return +value;
  }

  template <class Stored, class T>
  void convert_from(std::span<T> out) const {
    for (std::size_t i = 0; i < out.size(); ++i) {
      Stored stored;
      std::memcpy(&stored, bytes + i * sizeof stored, sizeof stored);
      const auto value = widened(stored);
      if (!survives_conversion<T>(value)) reject_value(i, static_cast<double>(value));
      out[i] = static_cast<T>(value);
    }
  }

  [[noreturn]] void reject_value(std::size_t place, double value) const;
};

/// Fills `out` with the values from number `first` on, through a buffer on the stack. `fetch` gets
/// the number of a value, and fills a span with the bytes from there on.
template <class T>
  requires std::is_arithmetic_v<T>
void read_npy_values(const std::filesystem::path& path, NpyType type, Index first, std::span<T> out,
                     FunctionRef<void(Index, std::span<std::byte>)> fetch) {
  constexpr Index buffer_bytes = 1 << 15;
  std::array<std::byte, buffer_bytes> buffer;
  const Index length = buffer_bytes / type.bytes;
  for (Index done = 0; done < std::ssize(out); done += length) {
    const Index count = piece(done, length, std::ssize(out)).size();
    fetch(first + done, std::span(buffer).first(count * type.bytes));
    if (type.order != std::endian::native) {
      for (Index i = 0; i < count; ++i) {
        std::reverse(buffer.data() + i * type.bytes, buffer.data() + (i + 1) * type.bytes);
      }
    }
    NpyRun{path, type, buffer.data(), first + done}.convert(out.subspan(done, count));
  }
}

}  // namespace dlpar::detail

#ifndef DLPAR_COMPILED
#include <dlpar/io/formats/npy_values_impl.hpp>
#endif
