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

/// Into scalars on the host.
using ReadInput = FunctionRef<void(Index, const Buffer&, std::optional<Random>)>;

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
            &read_from<T, D>};
  }

  void operator()(Index sample, const Buffer& input, std::optional<Random> augmentation) const {
    read(data, sample, input, augmentation);
  }

  template <std::floating_point T, InputsOf<T> D>
  static void read_from(const void* untyped, Index sample, const Buffer& room,
                        [[maybe_unused]] std::optional<Random> augmentation) {
    const D& dataset = *static_cast<const D*>(untyped);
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
};

}  // namespace dlpar::detail
