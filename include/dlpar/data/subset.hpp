#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <dlpar/core/field.hpp>
#include <dlpar/data/adaptor.hpp>
#include <dlpar/data/shuffle.hpp>

namespace dlpar {

class TableTransform;

namespace detail {

/// The samples to train on, and those set aside.
inline std::pair<std::vector<Index>, std::vector<Index>> split_samples(Index size, double fraction,
                                                                       std::uint64_t seed) {
  if (!(fraction >= 0 && fraction < 1)) {
    throw Error(text("split: the fraction must be from 0 to below 1, not ", fraction));
  }
  const Index aside =
      std::max<Index>(std::llround(fraction * static_cast<double>(size)), fraction > 0 ? 1 : 0);
  if (aside > 0 && aside >= size) {
    throw Error(
        text("split: setting ", fraction, " of ", size, " samples aside leaves none to train on"));
  }
  std::vector<Index> places(size);
  draw_permutation(places, Random(seed));
  std::vector<Index> train;
  std::vector<Index> validation;
  for (Index sample = 0; sample < size; ++sample) {
    (places[sample] < aside ? validation : train).push_back(sample);
  }
  return {std::move(train), std::move(validation)};
}

}  // namespace detail

/// Some samples of a dataset. It keeps a copy of that; copies of dlpar's own share their data.
template <detail::AdaptableDataset D>
class Subset {
 public:
  static constexpr bool reads_slowly = detail::WrapsSlowReads<D>;

  Subset(D source, std::vector<Index> samples)
      : source_(std::move(source)), samples_(std::move(samples)) {
    for (const Index sample : samples_) detail::require_sample(sample, source_.size());
  }

  const D& source() const { return source_; }
  /// Their numbers in the source.
  const std::vector<Index>& samples() const { return samples_; }

  Index size() const { return std::ssize(samples_); }
  Shape input_shape() const { return source_.input_shape(); }
  Shape target_shape() const
    requires detail::WrapsTargets<D>
  {
    return source_.target_shape();
  }

  decltype(auto) class_names() const
    requires requires(const D& data) { data.class_names(); }
  {
    return source_.class_names();
  }
  decltype(auto) transform() const
    requires requires(const D& data) { data.transform(); }
  {
    return source_.transform();
  }
  decltype(auto) table_transform() const
    requires requires(const D& data) { data.table_transform(); }
  {
    return source_.table_transform();
  }
  std::string identity(Index sample) const
    requires requires(const D& data) { data.identity(sample); }
  {
    return source_.identity(in_source(sample));
  }
  Subset with_transform(const TableTransform& other) const
    requires requires(const D& data) { data.with_transform(other); }
  {
    return {source_.with_transform(other), samples_};
  }

  // For the library.
  using ByteReader = Subset;
  std::optional<detail::ByteScale> byte_scale() const
    requires detail::ReadsBytes<D>
  {
    return source_.byte_scale();
  }
  void read_bytes(Index sample, std::span<std::uint8_t> bytes, std::optional<Random> random) const
    requires detail::ReadsBytes<D>
  {
    source_.read_bytes(in_source(sample), bytes, random);
  }

  bool has_slow_parts() const { return detail::is_slow_to_read(source_); }

  std::optional<Subset> arranged_as(detail::Fields inputs, detail::Fields targets) const
    requires requires(const D& data) { data.arranged_as(inputs, targets); }
  {
    std::optional<D> other = source_.arranged_as(inputs, targets);
    return other ? std::optional(Subset(std::move(*other), samples_)) : std::nullopt;
  }

  template <class Scalar>
    requires InputsOf<D, Scalar>
  void read_input(Index sample, std::span<Scalar> input) const {
    source_.read_input(in_source(sample), input);
  }

  template <class Scalar>
    requires detail::WrapsKeyedReads<D, Scalar>
  void read_input(Index sample, std::span<Scalar> input, Random random) const {
    source_.read_input(in_source(sample), input, random);
  }

  template <class Target>
    requires detail::WrapsTargetsOf<D, Target>
  void read_target(Index sample, std::span<Target> target) const {
    source_.read_target(in_source(sample), target);
  }

 private:
  Index in_source(Index sample) const {
    detail::require_sample(sample, size());
    return samples_[sample];
  }

  D source_;
  std::vector<Index> samples_;
};

template <detail::AdaptableDataset D>
struct DatasetSplit {
  Subset<D> train;
  Subset<D> validation;
};

/// Sets a random `fraction` of the samples aside, and at least one unless that is 0. The choice
/// depends on `seed` and the size alone. Both parts keep the order of `data`.
template <detail::AdaptableDataset D>
  requires std::copy_constructible<D>
DatasetSplit<D> split(const D& data, double fraction, std::uint64_t seed = 0) {
  auto [train, validation] = detail::split_samples(data.size(), fraction, seed);
  return {Subset<D>(data, std::move(train)), Subset<D>(data, std::move(validation))};
}

}  // namespace dlpar
