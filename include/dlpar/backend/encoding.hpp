// Shorter forms for activations that wait for the backward pass.
#pragma once

#include <cstdint>
#include <cstring>

#include <dlpar/core/host_device.hpp>
#include <dlpar/core/index.hpp>

namespace dlpar::detail {

enum class Encoding : std::uint8_t {
  signs,    ///< A bit for each output of a ReLU. Those that passed it become 1.
  bfloat16  ///< Rounded to the nearest.
};

inline Index encoded_bytes(Encoding encoding, Index count) {
  return encoding == Encoding::signs ? ceil_div(count, 8) : 2 * count;
}

/// Byte i has the elements i, i + `stride` and so on, so that a loop over bytes is vectorised. Only
/// the last few bytes may lack some, and are `Checked`.
template <class Values, class Bytes, bool Decodes, bool Checked>
struct CodeSigns {
  Values values;
  Bytes bytes;
  Index stride;
  Index first;

  DLPAR_HOST_DEVICE void operator()(Index offset) const {
    const Index i = first + offset;
    if constexpr (Decodes) {
      set<0, 1, 2, 3, 4, 5, 6, 7>(i, bytes[i]);
    } else {
      bytes[i] = static_cast<std::uint8_t>(get<0, 1, 2, 3, 4, 5, 6, 7>(i));
    }
  }

 private:
  using T = typename Values::value_type;

  DLPAR_HOST_DEVICE bool has(Index element) const {
    return !Checked || element < static_cast<Index>(values.size());
  }

  template <int... Bit>
  DLPAR_HOST_DEVICE int get(Index i) const {
    return ((has(i + Bit * stride) && !(values[i + Bit * stride] <= 0) ? 1 << Bit : 0) | ...);
  }

  template <int... Bit>
  DLPAR_HOST_DEVICE void set(Index i, int byte) const {
    ((has(i + Bit * stride) ? void(values[i + Bit * stride] = static_cast<T>((byte >> Bit) & 1))
                            : void()),
     ...);
  }
};

template <class Values, class Halves, bool Decodes>
struct CodeBfloat16 {
  Values values;
  Halves halves;

  DLPAR_HOST_DEVICE void operator()(Index i) const {
    float value = 0;
    std::uint32_t bits = 0;
    if constexpr (Decodes) {
      bits = std::uint32_t{halves[i]} << 16;
      std::memcpy(&value, &bits, sizeof bits);
      values[i] = value;
    } else {
      value = static_cast<float>(values[i]);
      std::memcpy(&bits, &value, sizeof bits);
      // Rounding could carry a NaN over into an infinity or a zero.
      const bool is_nan = (bits & 0x7fffffff) > 0x7f800000;
      halves[i] = static_cast<std::uint16_t>(
          (is_nan ? 0x7fc00000 : bits + 0x7fff + ((bits >> 16) & 1)) >> 16);
    }
  }
};

}  // namespace dlpar::detail
