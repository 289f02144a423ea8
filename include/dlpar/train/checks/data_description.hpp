// What a dataset is: its names, and digests of its inputs and targets. Data past a limit is
// sampled evenly, so that the cost is bounded. Checkpoints keep these, so the limits must stay.
#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include <dlpar/comm/agreement.hpp>
#include <dlpar/core/description.hpp>
#include <dlpar/core/digest.hpp>
#include <dlpar/data/any_dataset.hpp>
#include <dlpar/tensor/host_array.hpp>

namespace dlpar::detail {

struct DigestLimit {
  Index samples;
  Index values;

  /// At least one of `size` samples, each of `width` values, from the first to the last.
  void for_each_sample(Index size, Index width, FunctionRef<void(Index)> visit) const {
    const Index count =
        std::min(size, std::clamp<Index>(values / std::max<Index>(width, 1), 1, samples));
    const Index gaps = std::max<Index>(count - 1, 1);
    for (Index i = 0; i < count; ++i) visit((size - 1) / gaps * i + (size - 1) % gaps * i / gaps);
  }
};

struct DigestLimits {
  DigestLimit in_memory;
  DigestLimit on_disk;
};

/// For a run, and for a call that must stay quick.
inline constexpr DigestLimits thorough_digest{{1 << 21, 1 << 28}, {1 << 14, 1 << 24}};
inline constexpr DigestLimits brief_digest{{1 << 8, 1 << 14}, {1 << 4, 1 << 14}};

/// Each as a fact of its own, so that a message can name it.
inline void describe_names(Description& to, const char* what, const Names& names) {
  constexpr std::size_t most_listed = 1000;
  Digest rest;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (i < most_listed) {
      to.add(text(what, ' ', i), text('"', names[i], '"'));
    } else {
      rest.add_text(names[i]);
    }
  }
  if (names.size() > most_listed) to.add(text("the names of each further ", what), rest.words());
}

/// `room` is kept by a caller that must not allocate.
inline Digest digest_targets(const AnyDataset& data, const DigestLimit& limit,
                             HostArray<std::byte>& room) {
  const Index width = data.target_shape.elements();
  if (room.size() < data.target_bytes) room = HostArray<std::byte>(data.target_bytes);
  const std::span<std::byte> target = room.span().first(data.target_bytes);
  Digest digest;
  limit.for_each_sample(data.size(), width, [&](Index sample) {
    data.read_target(sample, target);
    data.add_target_to(digest, target);
  });
  return digest;
}

inline Digest digest_inputs(const AnyDataset& data, const DigestLimit& limit,
                            HostArray<std::byte>& room,
                            std::optional<Random> augmentation = std::nullopt) {
  const Index width = data.inputs.shape.elements();
  const Index bytes = width * data.inputs.scalar.size;
  if (room.size() < bytes) room = HostArray<std::byte>(bytes);
  const Buffer input{room.data(), width, data.inputs.scalar};
  Digest digest;
  limit.for_each_sample(data.size(), width, [&](Index sample) {
    data.inputs(sample, input, augmentation);
    visit_reals(input, [&]<class T>(std::span<T> values) { digest.add_numbers<T>(values); });
  });
  return digest;
}

/// By their identities where they have some, since decoding photos would take too long.
inline Digest digest_samples(const AnyDataset& data, const DigestLimit& limit,
                             HostArray<std::byte>& room) {
  if (!data.has_identities()) return digest_inputs(data, limit, room);
  Digest digest;
  limit.for_each_sample(data.size(), 1,
                        [&](Index sample) { digest.add_text(data.identity(sample)); });
  return digest;
}

inline Description describe_data(const AnyDataset& data, const DigestLimits& limits) {
  Description description;
  description.add("the number of samples", text(data.size()));
  if (data.class_names != nullptr) describe_names(description, "class", *data.class_names);
  if (data.table_transform != nullptr) {
    describe_names(description, "target column", data.table_transform->target_names());
    describe_names(description, "feature column", data.table_transform->feature_names());
    description.add("the categories and scales of the columns",
                    digest_of(data.table_transform->to_string()));
  }
  description.add("the shape of a sample", text(data.inputs.shape));
  if (data.image_transform)
    description.add("the image transform", data.image_transform->to_string());

  const DigestLimit& limit = data.inputs.is_slow ? limits.on_disk : limits.in_memory;
  HostArray<std::byte> input;
  description.add("the inputs", digest_samples(data, limit, input).words());
  if (!data.has_targets()) return description;
  // A photo's label is in memory.
  const DigestLimit& of_targets = data.has_identities() ? limits.in_memory : limit;
  HostArray<std::byte> target;
  description.add("the targets", digest_targets(data, of_targets, target).words());
  return description;
}

/// Collective: throws if the workers' descriptions differ in what `describe` gives twice alike.
inline Description describe_together(Group& group, const char* operation,
                                     FunctionRef<Description()> describe) {
  Description description;
  group.abort_on_failure([&] { description = describe(); });
  if (group.size() == 1 || all_agree(group, operation, description)) return description;
  group.abort_on_failure([&] { description.note_what_varies(describe()); });
  require_same(group, operation, description);
  return description;
}

inline Description describe_together(Group& group, const char* operation, const AnyDataset& data,
                                     const DigestLimits& limits) {
  return describe_together(group, operation, [&] { return describe_data(data, limits); });
}

/// Collective. It is judged by its effect on a few samples.
inline Description describe_augmentation(Group& group, const AnyDataset& data) {
  const auto describe = [&] {
    Description description;
    HostArray<std::byte> room;
    if (data.inputs.is_augmented)
      description.add("the augmented samples",
                      digest_inputs(data, {16, 1 << 21}, room, Random()).words());
    return description;
  };
  return describe_together(group, "fit", [&] {
    Description description = describe();
    description.note_what_varies(describe());
    return description;
  });
}

}  // namespace dlpar::detail
