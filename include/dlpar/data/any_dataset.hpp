// A dataset without its type, with the names that it gives to its classes and columns.
#pragma once

#include <concepts>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include <dlpar/data/adaptor.hpp>
#include <dlpar/data/batch.hpp>
#include <dlpar/data/source.hpp>
#include <dlpar/data/table_transform.hpp>
#include <dlpar/data/transforms/image_transform.hpp>

namespace dlpar::detail {

using Names = std::vector<std::string>;

template <class D>
concept NamesItsClasses = requires(const D& data) {
  { data.class_names() } -> std::convertible_to<Names>;
};

template <class D>
concept KeepsItsClassNames = requires(const D& data) {
  { data.class_names() } -> std::same_as<const Names&>;
};

template <class D>
concept NamesItsColumns = requires(const D& data, const TableTransform& other) {
  { data.table_transform() } -> std::same_as<const TableTransform&>;
  data.with_transform(other);
};

template <class D>
concept TransformsPhotos = requires(const D& data) {
  { data.transform() } -> std::convertible_to<ImageTransform>;
};

template <class D>
concept IdentifiesItsSamples = requires(const D& data) {
  { data.identity(Index{}) } -> std::convertible_to<std::string>;
};

/// It borrows the dataset.
template <class T, class Target>
class AnyDataset {
 public:
  /// Of a class that the network has not learnt.
  static constexpr Index unknown_class = -1;

  template <InputsOf<T> D>
  static AnyDataset inputs_of(const D& data) {
    return of<false>(data);
  }

  template <DatasetOf<T, Target> D>
  static AnyDataset samples_of(const D& data) {
    return of<true>(data);
  }

  /// A tensor, which may know its columns.
  template <TensorLike X>
  static AnyDataset rows_of(const X& tensor) {
    const auto batch = std::make_shared<const InputBatch<ElementOf<X>>>(tensor);
    AnyDataset any = of<false>(*batch);
    any.own_data_ = batch;
    any.take_columns<false>(tensor);
    return any;
  }

  Index size() const { return inputs.size; }
  bool has_targets() const { return read_target_ != nullptr; }
  bool has_identities() const { return identity_ != nullptr; }
  std::string identity(Index sample) const { return identity_(inputs.data, sample); }

  /// The same rows of the table, encoded by `other`.
  AnyDataset with_transform(const TableTransform& other) const {
    return with_transform_(table_, other);
  }

  void read_target(Index sample, std::span<Target> target) const {
    read_target_(inputs.data, sample, target);
    if constexpr (std::integral<Target>) {
      if (!class_numbers.empty()) renumber(sample, target);
    }
  }

  Source<T> inputs;
  Shape input_shape;
  Shape target_shape;
  const Names* class_names = nullptr;
  const TableTransform* table_transform = nullptr;
  std::optional<ImageTransform> image_transform;
  std::vector<Index>
      class_numbers;  ///< The network's, for each name; or none if they are the same.

 private:
  template <bool WithTargets, InputsOf<T> D>
  static AnyDataset of(const D& data) {
    AnyDataset any;
    any.inputs = Source<T>::of(data);
    any.input_shape = data.input_shape();
    if constexpr (WithTargets) any.take_targets(data);
    if constexpr (TransformsPhotos<D>) any.image_transform = data.transform();
    if constexpr (IdentifiesItsSamples<D>) any.identity_ = &identity_in<D>;
    any.take_columns<WithTargets>(data);
    return any;
  }

  template <bool WithTargets, class D>
  void take_columns([[maybe_unused]] const D& data) {
    if constexpr (NamesItsColumns<D>) {
      table_ = &data;
      table_transform = &data.table_transform();
      with_transform_ = &transformed<WithTargets, D>;
    }
  }

  template <DatasetOf<T, Target> D>
  void take_targets(const D& data) {
    target_shape = data.target_shape();
    read_target_ = &read_target_of<D>;
    if constexpr (std::integral<Target> && KeepsItsClassNames<D>) {
      class_names = &data.class_names();
    } else if constexpr (std::integral<Target> && NamesItsClasses<D>) {
      own_names_ = std::make_shared<const Names>(data.class_names());
      class_names = own_names_.get();
    }
    if (class_names != nullptr && class_names->empty()) class_names = nullptr;
  }

  template <DatasetOf<T, Target> D>
  static void read_target_of(const void* data, Index sample, std::span<Target> target) {
    static_cast<const D*>(data)->read_target(sample, target);
  }

  template <IdentifiesItsSamples D>
  static std::string identity_in(const void* data, Index sample) {
    return static_cast<const D*>(data)->identity(sample);
  }

  template <bool WithTargets, NamesItsColumns D>
  static AnyDataset transformed(const void* untyped, const TableTransform& other) {
    const D& data = *static_cast<const D*>(untyped);
    const auto made =
        std::make_shared<const decltype(data.with_transform(other))>(data.with_transform(other));
    AnyDataset any;
    if constexpr (TensorLike<D>) {
      any = rows_of(*made);
    } else {
      any = of<WithTargets>(*made);
    }
    any.own_table_ = made;
    return any;
  }

  void renumber(Index sample, std::span<Target> target) const {
    for (Target& label : target) {
      const auto own = static_cast<Index>(label);
      if (own < 0 || own >= std::ssize(class_numbers)) continue;  // The loss judges it.
      if (class_numbers[own] == unknown_class) {
        throw Error(text("sample ", sample, " is of the class \"", (*class_names)[own],
                         "\", which the network has not learnt; to train it on other classes, "
                         "call forget_names() first"));
      }
      label = static_cast<Target>(class_numbers[own]);
    }
  }

  void (*read_target_)(const void*, Index, std::span<Target>) = nullptr;
  std::string (*identity_)(const void*, Index) = nullptr;
  AnyDataset (*with_transform_)(const void*, const TableTransform&) = nullptr;
  const void* table_ = nullptr;
  std::shared_ptr<const void> own_data_;
  std::shared_ptr<const void> own_table_;
  std::shared_ptr<const Names> own_names_;
};

}  // namespace dlpar::detail
