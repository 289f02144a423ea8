// Finds the photos that cannot be read, by decoding them all.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <span>
#include <string>

#include <dlpar/comm/collectives/tree.hpp>
#include <dlpar/core/partition.hpp>
#include <dlpar/core/team.hpp>
#include <dlpar/io/formats/image/decode_image.hpp>

namespace dlpar::detail {

/// Empty if it can be read.
inline std::string photo_failure(const std::string& path) {
  try {
    decode_image(path, {.only_check = true});
    return {};
  } catch (const FileError& error) {
    return error.what();
  }
}

/// Sets `corrupt` to 1 for those `photos` that fail.
inline void mark_corrupt(std::span<const std::string> photos, std::span<int> corrupt, int threads) {
  // Photos differ in size, so each thread takes the next one, and not a share.
  std::atomic<Index> next = 0;
  Team(threads).split(threads, [&](Range /*own*/, int /*thread*/) {
    for (Index i = next++; i < std::ssize(photos); i = next++)
      corrupt[i] = photo_failure(photos[i]).empty() ? 0 : 1;
  });
}

/// Collective: the ranks divide the work. They meet often, so that none waits past its deadline.
inline void mark_corrupt(Group& group, std::span<const std::string> photos, std::span<int> corrupt,
                         int threads) {
  const Index round = Index{64} * group.size();
  for (Index first = 0; first < std::ssize(photos); first += round) {
    const Index count = piece(first, round, std::ssize(photos)).size();
    const Range own = Partition{count, group.size()}[group.rank()];
    mark_corrupt(photos.subspan(first + own.begin, own.size()),
                 corrupt.subspan(first + own.begin, own.size()), threads);
    Tree::all_reduce(group, corrupt.subspan(first, count));
  }
}

/// Collective. Machines may keep the folder in different places, but not with different photos.
inline void require_same_photos(Group& group, const std::filesystem::path& root,
                                std::span<const std::string> photos) {
  const std::size_t prefix = (root / "").native().size();
  std::uint64_t own = 0;
  for (const std::string& photo : photos) {
    for (const char c : std::string_view(photo).substr(prefix)) own = Random(own).bits(c);
  }
  std::uint64_t first = own;
  Tree::broadcast(group, std::span(&first, 1), 0);
  if (first != own) reject_file(root, "has other photos on rank ", group.rank(), " than on rank 0");
}

}  // namespace dlpar::detail
