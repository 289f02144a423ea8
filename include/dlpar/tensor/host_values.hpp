#pragma once

#include <cstddef>

#include <dlpar/tensor/buffer.hpp>
#include <dlpar/tensor/host_array.hpp>

namespace dlpar::detail {

/// Owns zeroed numbers of a type that is known only at run time.
struct HostValues {
  HostValues() = default;
  HostValues(Index count, NumberType type)
      : memory(count * type.size), values{memory.data(), count, type} {}

  HostArray<std::byte> memory;
  Buffer values;
};

}  // namespace dlpar::detail
