// A dataset's inputs without its type, and the samples that a batch takes from them.
#pragma once

#include <optional>
#include <span>

#include <dlpar/core/function_ref.hpp>
#include <dlpar/core/random.hpp>
#include <dlpar/data/dataset.hpp>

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

template <class T>
using ReadInput = FunctionRef<void(Index, std::span<T>, std::optional<Random>)>;

template <class D, class T>
concept Augments =
    requires(const D& data, std::span<T> input) { data.read_input(0, input, Random()); };

template <class D>
concept ReadsSlowly = D::reads_slowly;

/// It borrows the dataset.
template <class T>
struct Source {
  template <InputsOf<T> D>
  static Source of(const D& data) {
    return {&data, static_cast<Index>(data.size()), ReadsSlowly<D>, Augments<D, T>, &read_from<D>};
  }

  void operator()(Index sample, std::span<T> input, std::optional<Random> augmentation) const {
    read(data, sample, input, augmentation);
  }

  template <class D>
  static void read_from(const void* untyped, Index sample, std::span<T> input,
                        [[maybe_unused]] std::optional<Random> augmentation) {
    const D& dataset = *static_cast<const D*>(untyped);
    if constexpr (Augments<D, T>) {
      if (augmentation) return dataset.read_input(sample, input, augmentation->fork(sample));
    }
    dataset.read_input(sample, input);
  }

  const void* data = nullptr;
  Index size = 0;
  bool is_slow = false;
  bool is_augmented = false;
  void (*read)(const void*, Index, std::span<T>, std::optional<Random>) = nullptr;
};

}  // namespace dlpar::detail
