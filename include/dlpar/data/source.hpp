// A dataset's inputs without its type, and the samples that a batch takes from them.
#pragma once

#include <optional>
#include <span>

#include <dlpar/core/function_ref.hpp>
#include <dlpar/core/random.hpp>
#include <dlpar/data/adaptor.hpp>
#include <dlpar/data/dataset.hpp>
#include <dlpar/tensor/buffer.hpp>

namespace dlpar::detail {

/// Those that `order` lists, or else a range of the dataset.
struct Selection {
  Range range;
  std::span<const Index> order = {};
  std::optional<Random> augmentation = std::nullopt;  ///< In training.

  Index size() const { return range.size(); }
  Index operator[](Index i) const {
    return order.empty() ? range.begin + i : order[range.begin + i];
  }
};

template <class D, class T>
concept Augments =
    requires(const D& data, std::span<T> input) { data.read_input(0, input, Random()); };

/// It borrows the dataset.
struct Source {
  template <std::floating_point T, InputsOf<T> D>
  static Source of(const D& data) {
    return {&data,
            static_cast<Index>(data.size()),
            data.input_shape(),
            NumberType::of<T>(),
            is_slow_to_read(data),
            Augments<D, T>,
            &read_from<T, D>,
            scale_of(data)};
  }

  template <class D>
  static std::optional<ByteScale> scale_of([[maybe_unused]] const D& data) {
    if constexpr (ReadsBytes<D>) return data.byte_scale();
    return std::nullopt;
  }

  void operator()(Index sample, const Buffer& input, std::optional<Random> augmentation) const {
    read(data, sample, input, augmentation);
  }

  template <std::floating_point T, InputsOf<T> D>
  static void read_from(const void* untyped, Index sample, const Buffer& room,
                        [[maybe_unused]] std::optional<Random> augmentation) {
    const D& dataset = *static_cast<const D*>(untyped);
    if constexpr (ReadsBytes<D>) {
      if (room.holds<std::uint8_t>())
        return dataset.read_bytes(
            sample, room.as<std::uint8_t>(),
            augmentation ? std::optional(augmentation->fork(sample)) : std::nullopt);
    }
    const std::span input(reinterpret_cast<T*>(room.data), room.count);
    if constexpr (Augments<D, T>) {
      if (augmentation) return dataset.read_input(sample, input, augmentation->fork(sample));
    }
    dataset.read_input(sample, input);
  }

  const void* data = nullptr;
  Index size = 0;
  Shape shape = {};  ///< Of a sample.
  NumberType scalar = {};
  bool is_slow = false;
  bool is_augmented = false;
  void (*read)(const void*, Index, const Buffer&, std::optional<Random>) = nullptr;
  std::optional<ByteScale> byte_scale = std::nullopt;  ///< If it can also be read into bytes.
};

/// It borrows what reads a sample into scalars on the host, or with a `byte_scale` into bytes too.
struct ReadInput {
  using Read = FunctionRef<void(Index, const Buffer&, std::optional<Random>)>;

  ReadInput() = default;
  ReadInput(const Source& source)
      : read(source), byte_scale(source.byte_scale ? &*source.byte_scale : nullptr) {}
  explicit ReadInput(Read function) : read(function) {}

  Read read;
  const ByteScale* byte_scale = nullptr;
};

}  // namespace dlpar::detail
