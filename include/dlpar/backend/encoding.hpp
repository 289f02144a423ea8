// Shorter forms for activations that wait for the backward pass.
#pragma once

#include <cstdint>

#include <dlpar/backend/bfloat16.hpp>
#include <dlpar/backend/functors.hpp>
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

template <class ConstValues, class Halves>
struct EncodeBfloat16 {
  ConstValues values;
  Halves halves;
  using Arrays = ArraysOf<&EncodeBfloat16::values, &EncodeBfloat16::halves>;

  DLPAR_HOST_DEVICE void operator()(Index i) const {
    halves[i] = to_bfloat16(static_cast<float>(values[i]));
  }
};

template <class ConstHalves, class Values>
struct DecodeBfloat16 {
  ConstHalves halves;
  Values values;
  using Arrays = ArraysOf<&DecodeBfloat16::halves, &DecodeBfloat16::values>;

  DLPAR_HOST_DEVICE void operator()(Index i) const { values[i] = from_bfloat16(halves[i]); }
};

template <class Halves, class ConstHalves>
struct AddBfloat16 {
  Halves sum;
  ConstHalves more;
  using Arrays = ArraysOf<&AddBfloat16::sum, &AddBfloat16::more>;

  DLPAR_HOST_DEVICE void operator()(Index i) const {
    sum[i] = to_bfloat16(from_bfloat16(sum[i]) + from_bfloat16(more[i]));
  }
};

}  // namespace dlpar::detail
