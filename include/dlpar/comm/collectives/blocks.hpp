// Which elements of a buffer belong to which rank.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include <dlpar/core/error.hpp>
#include <dlpar/core/partition.hpp>
#include <dlpar/core/random.hpp>

namespace dlpar {

/// Consecutive runs of any lengths, one for each rank.
class UnevenPartition {
 public:
  explicit UnevenPartition(const std::vector<Index>& lengths) {
    for (const Index length : lengths) {
      if (length < 0 || length > longest - starts_.back()) {
        throw ShapeError(detail::text("a block cannot have ", length, " elements"));
      }
      starts_.push_back(starts_.back() + length);
    }
  }

  Index elements() const { return starts_.back(); }
  Range operator[](Index part) const { return {starts_[part], starts_[part + 1]}; }
  /// Of each run, and then the end of the last.
  std::span<const Index> starts() const { return starts_; }

 private:
  static constexpr Index longest = Index{1} << 56;

  std::vector<Index> starts_{0};
};

/// A `Partition`, or a borrowed `UnevenPartition`.
class Blocks {
 public:
  constexpr Blocks(const Partition& even) : even_(even) {}
  constexpr Blocks(Index count, Index parts, Index width = 1) : even_{count, parts, width} {}
  Blocks(const UnevenPartition& uneven) : Blocks(uneven.starts()) {}
  constexpr explicit Blocks(std::span<const Index> starts)
      : even_{starts.back(), std::ssize(starts) - 1}, starts_(starts.data()) {}

  constexpr Index parts() const { return even_.parts; }
  constexpr Index elements() const { return even_.elements(); }
  constexpr Index start(Index part) const {
    return starts_ != nullptr ? starts_[part] : even_.start(part);
  }
  constexpr Range operator[](Index part) const { return {start(part), start(part + 1)}; }

  /// Throws unless these are `count` elements on `ranks` ranks.
  void require(const char* operation, Index count, int ranks) const {
    if (parts() == ranks && even_.width >= 0 && elements() == count) return;
    throw ShapeError(detail::text(operation, ": ", count, " elements on ", ranks,
                                  " ranks do not match a partition of ", elements(), " in ",
                                  parts()));
  }

  /// Equal for equal blocks, and almost surely not otherwise.
  std::uint64_t fingerprint() const {
    std::uint64_t hash = 0;
    for (Index part = 1; part < parts(); ++part) hash = Random(hash).bits(start(part));
    return hash;
  }

 private:
  Partition even_;
  const Index* starts_ = nullptr;
};

}  // namespace dlpar
