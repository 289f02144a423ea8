// What a dataset that wraps another must pass on.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <span>

#include <dlpar/backend/byte_scale.hpp>
#include <dlpar/core/random.hpp>
#include <dlpar/data/dataset.hpp>

namespace dlpar::detail {

template <class D>
concept AdaptableDataset =
    std::move_constructible<D> && (InputsOf<D, float> || InputsOf<D, double>);

template <class D>
concept WrapsSlowReads = requires { requires D::reads_slowly; };

/// One that is made of others knows only at run time.
template <class D>
bool is_slow_to_read([[maybe_unused]] const D& data) {
  if constexpr (requires { data.has_slow_parts(); }) return data.has_slow_parts();
  return WrapsSlowReads<D>;
}

template <class D, class Scalar>
concept WrapsKeyedReads =
    requires(const D& data, std::span<Scalar> input) { data.read_input(Index{}, input, Random{}); };

template <class D>
concept WrapsTargets = requires(const D& data) { data.target_shape(); };

template <class D, class Target>
concept WrapsTargetsOf =
    requires(const D& data, std::span<Target> target) { data.read_target(Index{}, target); };

/// It can hand a device its samples as bytes, which its `byte_scale()`, if it gives one, makes into
/// the values of `read_input`. It names itself, since a class that is derived from it may read
/// something else.
template <class D>
concept ReadsBytes = std::same_as<typename D::ByteReader, D> &&
                     requires(const D& data, std::span<std::uint8_t> bytes) {
                       data.read_bytes(Index{}, bytes, std::optional<Random>());
                     };

inline void require_sample(Index sample, Index size) {
  if (sample < 0 || sample >= size) {
    throw ShapeError(text("there is no sample ", sample, " in a dataset of ", size));
  }
}

inline void require_room(Index room, const Shape& shape) {
  if (room != shape.elements()) {
    throw ShapeError(text("a sample of ", shape, " cannot be read into ", room, " values"));
  }
}

}  // namespace dlpar::detail
