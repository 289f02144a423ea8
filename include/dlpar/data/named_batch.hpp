#pragma once

#include <algorithm>
#include <concepts>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <dlpar/core/exact_cast.hpp>
#include <dlpar/core/field.hpp>
#include <dlpar/data/adaptor.hpp>
#include <dlpar/data/batch.hpp>
#include <dlpar/data/source.hpp>

namespace dlpar {

/// The values of one input or target, for all samples: a tensor, which it borrows, or the inputs of
/// a dataset, of which it keeps a copy.
class NamedData {
 public:
  template <Borrowable X>
  NamedData(std::string_view name, X&& tensor) : NamedData(name, InputBatch(tensor)) {}

  template <detail::AdaptableDataset D>
  NamedData(std::string_view name, const D& data)
      : name_(name), data_(std::make_shared<const D>(data)) {
    const D& own = *static_cast<const D*>(data_.get());
    if constexpr (InputsOf<D, float>) as_float_ = detail::Source::of<float>(own);
    if constexpr (InputsOf<D, double>) as_double_ = detail::Source::of<double>(own);
  }

  // For the library.

  Field field() const { return {name_, any().shape}; }
  Index size() const { return any().size; }
  bool is_slow() const { return any().is_slow; }

  template <std::floating_point T>
  void read(Index sample, std::span<T> values, std::optional<Random> augmentation) const {
    const detail::Source& source = std::same_as<T, float> ? as_float_ : as_double_;
    if (source.read == nullptr || source.scalar != NumberType::of<T>())
      throw Error(detail::text("the data for \"", name_, "\" cannot be read as this scalar type"));
    source(sample, Buffer::of(values), augmentation);
  }

 private:
  const detail::Source& any() const { return as_float_.read != nullptr ? as_float_ : as_double_; }

  std::string name_;
  std::shared_ptr<const void> data_;
  detail::Source as_float_;
  detail::Source as_double_;
};

/// A dataset for a network with several inputs or outputs, which are found by name:
///
///   NamedBatch{{{"left", left}, {"right", right}}, {{"same", same}, {"digit", digits}}}
///
/// Where the network's only input or output has no name, one of any name will do.
class NamedBatch {
 public:
  explicit NamedBatch(std::vector<NamedData> inputs, std::vector<NamedData> targets = {})
      : inputs_(std::move(inputs), "input"), targets_(std::move(targets), "target") {
    if (inputs_.parts.empty()) throw ShapeError("NamedBatch: there must be an input");
    for (const Side* side : {&inputs_, &targets_}) {
      for (std::size_t i = 0; i < side->parts.size(); ++i) {
        if (side->parts[i].size() == size()) continue;
        throw ShapeError(detail::text("NamedBatch: \"", std::string_view(side->fields[i].name),
                                      "\" has ", side->parts[i].size(), " samples, but \"",
                                      std::string_view(inputs_.fields[0].name), "\" has ", size()));
      }
    }
  }

  Index size() const { return inputs_.parts[0].size(); }
  Shape input_shape() const { return detail::packed_shape(inputs_.fields); }
  Shape target_shape() const { return detail::packed_shape(targets_.fields); }

  template <std::floating_point Scalar>
  void read_input(Index sample, std::span<Scalar> input,
                  std::optional<Random> augmentation = std::nullopt) const {
    inputs_.read(sample, input, augmentation);
  }

  template <class Target>
    requires std::is_arithmetic_v<Target>
  void read_target(Index sample, std::span<Target> target) const {
    if constexpr (std::floating_point<Target>) {
      targets_.read(sample, target, std::nullopt);
    } else {
      thread_local std::vector<double> reals;
      reals.resize(target.size());
      targets_.read(sample, std::span(reals), std::nullopt);
      std::ranges::transform(reals, target.begin(), detail::exactly<Target, double>);
    }
  }

  // For the library.

  bool has_slow_parts() const { return std::ranges::any_of(inputs_.parts, &NamedData::is_slow); }

  /// Nothing if it already has just those, in that order. Without `targets` its own do not matter.
  std::optional<NamedBatch> arranged_as(detail::Fields inputs, detail::Fields targets) const {
    if (inputs_.is_arranged_as(inputs) && (targets.empty() || targets_.is_arranged_as(targets)))
      return std::nullopt;
    return NamedBatch(inputs_.picked(inputs, "input"), targets_.picked(targets, "target"));
  }

 private:
  struct Side {
    Side(std::vector<NamedData> given, const char* what) : parts(std::move(given)) {
      for (const NamedData& part : parts) fields.push_back(part.field());
      if (!parts.empty()) detail::require_distinct(fields, what);
    }

    template <std::floating_point T>
    void read(Index sample, std::span<T> values, std::optional<Random> augmentation) const {
      detail::require_sample(sample, parts.empty() ? 0 : parts[0].size());
      detail::require_room(std::ssize(values), detail::packed_shape(fields));
      for (Index i = 0; i < std::ssize(parts); ++i) {
        const Range own = detail::elements_of(fields, i);
        parts[i].read(sample, values.subspan(own.begin, own.size()),
                      augmentation ? std::optional(augmentation->fork(i)) : std::nullopt);
      }
    }

    bool is_arranged_as(detail::Fields wanted) const {
      return std::ranges::equal(fields, wanted, [](const Field& own, const Field& other) {
        const std::string_view name = other.name;
        return (name.empty() || name == std::string_view(own.name)) &&
               detail::are_alike(own.shape, other.shape);
      });
    }

    std::vector<NamedData> picked(detail::Fields wanted, const char* what) const {
      std::vector<NamedData> chosen;
      if (parts.empty() && !wanted.empty()) throw ShapeError("this NamedBatch has no targets");
      for (const Field& field : wanted) {
        const Index i =
            detail::find_field(fields, field.name, detail::text(what, " of the data").c_str());
        if (!detail::are_alike(fields[i].shape, field.shape))
          throw ShapeError(detail::text("the ", what, ' ', detail::words_for({&field, 1}), " is ",
                                        fields[i].shape, " in the data"));
        chosen.push_back(parts[i]);
      }
      return chosen;
    }

    std::vector<NamedData> parts;
    std::vector<Field> fields;
  };

  Side inputs_;
  Side targets_;
};

}  // namespace dlpar
