// A dataset without its type, with the names that it gives to its classes and columns.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include <dlpar/core/digest.hpp>
#include <dlpar/core/field.hpp>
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
concept NamesItsFields = requires(const D& data, Fields fields) {
  { data.arranged_as(fields, fields) } -> std::same_as<std::optional<D>>;
};

/// Class numbers serve a loss on real numbers, as for a classifier with one logit.
template <class D, class T, class Target>
concept HasLabelsForReals =
    std::floating_point<Target> && (!DatasetOf<D, T, Target> || NamesItsClasses<D>) &&
    DatasetOf<D, T, Index>;

template <class D>
concept TransformsPhotos = requires(const D& data) {
  { data.transform() } -> std::convertible_to<ImageTransform>;
};

template <class D>
concept IdentifiesItsSamples = requires(const D& data) {
  { data.identity(Index{}) } -> std::convertible_to<std::string>;
};

/// It borrows the dataset. `T` is the trainer's scalar, and `Target` the loss's.
class AnyDataset {
 public:
  /// Of a class that the network has not learnt.
  static constexpr Index unknown_class = -1;

  template <std::floating_point T, InputsOf<T> D>
  static AnyDataset inputs_of(const D& data) {
    return of<T, void>(data);
  }

  template <std::floating_point T, class Target, InputsOf<T> D>
  static AnyDataset samples_of([[maybe_unused]] const D& data) {
    constexpr bool fits = DatasetOf<D, T, Target> || HasLabelsForReals<D, T, Target>;
    constexpr bool has_real_labels = !fits && std::integral<Target> && DatasetOf<D, T, T>;
    static_assert(!has_real_labels,
                  "this loss takes class numbers, but the targets are real numbers: store the "
                  "labels as integers, such as Index, or use MeanSquaredError");
    static_assert(fits || has_real_labels,
                  "this loss needs a dataset with target_shape() const, and read_target(Index, "
                  "std::span<Target>) const for the loss's Target");
    if constexpr (fits) return of<T, Target>(data);
    return {};
  }

  /// A tensor, which may know its columns.
  template <std::floating_point T, TensorLike X>
  static AnyDataset rows_of(const X& tensor) {
    const auto batch = std::make_shared<const InputBatch<ElementOf<X>>>(tensor);
    AnyDataset any = of<T, void>(*batch);
    any.own_data_ = batch;
    any.take_columns<T, void>(tensor);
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

  /// With just those inputs and targets, if it names its own.
  AnyDataset arranged_as(Fields wanted_inputs, Fields wanted_targets) const {
    return arranged_as_ != nullptr ? arranged_as_(*this, wanted_inputs, wanted_targets) : *this;
  }

  void read_target(Index sample, std::span<std::byte> target) const {
    read_target_(*this, sample, target);
  }

  void add_target_to(Digest& digest, std::span<std::byte> target) const {
    digest_target_(digest, target);
  }

  Source inputs;
  Shape target_shape;
  Index target_bytes = 0;  ///< Of a sample.
  const Names* class_names = nullptr;
  const TableTransform* table_transform = nullptr;
  std::optional<ImageTransform> image_transform;
  /// The network's, for each name; or none if they are the same.
  std::vector<Index> class_numbers;

 private:
  template <class T, class Target, InputsOf<T> D>
  static AnyDataset of(const D& data) {
    AnyDataset any;
    any.inputs = Source::of<T>(data);
    if constexpr (!std::is_void_v<Target>) any.take_targets<T, Target>(data);
    if constexpr (NamesItsFields<D>) any.arranged_as_ = &arranged<T, Target, D>;
    if constexpr (TransformsPhotos<D>) any.image_transform = data.transform();
    if constexpr (IdentifiesItsSamples<D>) any.identity_ = &identity_in<D>;
    any.take_columns<T, Target>(data);
    return any;
  }

  template <class T, class Target, class D>
  void take_columns([[maybe_unused]] const D& data) {
    if constexpr (NamesItsColumns<D>) {
      table_ = &data;
      table_transform = &data.table_transform();
      with_transform_ = &transformed<T, Target, D>;
    }
  }

  template <class T, class Target, class D>
  void take_targets(const D& data) {
    target_shape = data.target_shape();
    target_bytes = target_shape.elements() * static_cast<Index>(sizeof(Target));
    if constexpr (DatasetOf<D, T, Target>) read_target_ = &read_target_of<Target, D>;
    digest_target_ = &digest_as<Target>;
    if constexpr (std::integral<Target>) {
      take_class_names(data);
    } else if constexpr (HasLabelsForReals<D, T, Target>) {
      if (target_shape.rank() == 0) take_class_names(data);
      if (class_names != nullptr || read_target_ == nullptr)
        read_target_ = &read_labels_as<Target, D>;
    }
  }

  template <class D>
  void take_class_names([[maybe_unused]] const D& data) {
    if constexpr (KeepsItsClassNames<D>) {
      class_names = &data.class_names();
    } else if constexpr (NamesItsClasses<D>) {
      own_names_ = std::make_shared<const Names>(data.class_names());
      class_names = own_names_.get();
    }
    if (class_names != nullptr && class_names->empty()) class_names = nullptr;
  }

  template <class Target>
  static std::span<Target> as_targets(std::span<std::byte> bytes) {
    return {reinterpret_cast<Target*>(bytes.data()), bytes.size() / sizeof(Target)};
  }

  template <class Target, class D>
  static void read_target_of(const AnyDataset& any, Index sample, std::span<std::byte> bytes) {
    const std::span<Target> target = as_targets<Target>(bytes);
    static_cast<const D*>(any.inputs.data)->read_target(sample, target);
    if constexpr (std::integral<Target>) {
      if (any.class_numbers.empty()) return;
      for (Target& label : target)
        label = static_cast<Target>(any.learnt_class(sample, static_cast<Index>(label)));
    }
  }

  template <std::floating_point Target, class D>
  static void read_labels_as(const AnyDataset& any, Index sample, std::span<std::byte> bytes) {
    thread_local std::vector<Index> labels;
    labels.resize(bytes.size() / sizeof(Target));
    read_target_of<Index, D>(any, sample, std::as_writable_bytes(std::span(labels)));
    std::ranges::transform(labels, as_targets<Target>(bytes).begin(),
                           [](Index label) { return static_cast<Target>(label); });
  }

  template <class T, class Target, NamesItsFields D>
  static AnyDataset arranged(const AnyDataset& given, Fields inputs, Fields targets) {
    std::optional<D> other = static_cast<const D*>(given.inputs.data)
                                 ->arranged_as(inputs, std::is_void_v<Target> ? Fields{} : targets);
    const auto made = other ? std::make_shared<const D>(std::move(*other)) : nullptr;
    AnyDataset any = made ? of<T, Target>(*made) : given;
    if (made) any.own_data_ = made;
    any.inputs.shape = packed_shape(inputs);  // It may have more or fewer axes of size 1.
    return any;
  }

  /// The bytes of a struct may hold padding, so they are left out.
  template <class Target>
  static void digest_as([[maybe_unused]] Digest& digest,
                        [[maybe_unused]] std::span<std::byte> bytes) {
    if constexpr (std::is_scalar_v<Target>) digest.add_numbers<Target>(as_targets<Target>(bytes));
  }

  template <IdentifiesItsSamples D>
  static std::string identity_in(const void* data, Index sample) {
    return static_cast<const D*>(data)->identity(sample);
  }

  template <class T, class Target, NamesItsColumns D>
  static AnyDataset transformed(const void* untyped, const TableTransform& other) {
    const D& data = *static_cast<const D*>(untyped);
    const auto made =
        std::make_shared<const decltype(data.with_transform(other))>(data.with_transform(other));
    AnyDataset any;
    if constexpr (TensorLike<D>) {
      any = rows_of<T>(*made);
    } else {
      any = of<T, Target>(*made);
    }
    any.own_table_ = made;
    return any;
  }

  Index learnt_class(Index sample, Index own) const {
    if (own < 0 || own >= std::ssize(class_numbers)) return own;  // The loss judges it.
    if (class_numbers[own] != unknown_class) return class_numbers[own];
    throw Error(text("sample ", sample, " is of the class \"", (*class_names)[own],
                     "\", which the network has not learnt; to train it on other classes, "
                     "call forget_names() first"));
  }

  void (*read_target_)(const AnyDataset&, Index, std::span<std::byte>) = nullptr;
  void (*digest_target_)(Digest&, std::span<std::byte>) = nullptr;
  std::string (*identity_)(const void*, Index) = nullptr;
  AnyDataset (*with_transform_)(const void*, const TableTransform&) = nullptr;
  AnyDataset (*arranged_as_)(const AnyDataset&, Fields, Fields) = nullptr;
  const void* table_ = nullptr;
  std::shared_ptr<const void> own_data_;
  std::shared_ptr<const void> own_table_;
  std::shared_ptr<const Names> own_names_;
};

}  // namespace dlpar::detail
