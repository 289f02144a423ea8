// For data whose classes are not equally common.
#pragma once

#include <algorithm>
#include <cmath>
#include <map>
#include <vector>

#include <dlpar/data/subset.hpp>

namespace dlpar {
namespace detail {

template <class D>
concept Labelled = AdaptableDataset<D> && WrapsTargets<D> && WrapsTargetsOf<D, Index>;

/// The samples to train on, and those set aside.
inline std::pair<std::vector<Index>, std::vector<Index>> split_by_class(
    std::span<const Index> labels, double fraction, std::uint64_t seed) {
  std::map<Index, std::vector<Index>> members;
  split_samples(std::ssize(labels), fraction, seed);  // For its checks.
  for (Index sample = 0; sample < std::ssize(labels); ++sample)
    members[labels[sample]].push_back(sample);
  std::vector<Index> train;
  std::vector<Index> validation;
  for (const auto& [label, samples] : members) {
    const Index size = std::ssize(samples);
    const Index share = std::llround(fraction * static_cast<double>(size));
    const Index aside = std::min(std::max<Index>(share, fraction > 0 ? 1 : 0), size - 1);
    std::vector<Index> places(size);
    draw_permutation(places, Random(seed).fork(label));
    for (Index i = 0; i < size; ++i) (places[i] < aside ? validation : train).push_back(samples[i]);
  }
  std::ranges::sort(train);
  std::ranges::sort(validation);
  return {std::move(train), std::move(validation)};
}

}  // namespace detail

/// How often each class is a label: of a sample, a token or a pixel. Negative labels are left out.
template <detail::Labelled D>
std::vector<Index> class_counts(const D& data) {
  constexpr Index most_classes = Index{1} << 24;
  std::vector<Index> counts;
  if constexpr (requires { data.class_names(); }) counts.resize(data.class_names().size());
  std::vector<Index> labels(data.target_shape().elements());
  for (Index sample = 0; sample < data.size(); ++sample) {
    data.read_target(sample, std::span(labels));
    for (const Index label : labels) {
      if (label >= most_classes)
        throw Error(detail::text("class_counts: label ", label, " is past 2^24"));
      if (label >= std::ssize(counts)) counts.resize(label + 1);
      if (label >= 0) ++counts[label];
    }
  }
  return counts;
}

/// Like `split`, for each class apart. A class of two samples or more is in both parts, and one of
/// a single sample is trained on.
template <detail::Labelled D>
  requires std::copy_constructible<D>
DatasetSplit<D> stratified_split(const D& data, double fraction, std::uint64_t seed = 0) {
  if (data.target_shape().elements() != 1)
    throw ShapeError(detail::text("stratified_split needs one label for each sample, not ",
                                  data.target_shape()));
  std::vector<Index> labels(data.size());
  for (Index sample = 0; sample < data.size(); ++sample)
    data.read_target(sample, std::span(labels).subspan(sample, 1));
  auto [train, validation] = detail::split_by_class(labels, fraction, seed);
  return {Subset<D>(data, std::move(train)), Subset<D>(data, std::move(validation))};
}

}  // namespace dlpar
