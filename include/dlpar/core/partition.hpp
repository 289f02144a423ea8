#pragma once

#include <algorithm>

#include <dlpar/core/index.hpp>

namespace dlpar {

/// `count` items of `width` elements each, dealt to `parts` owners in consecutive runs.
/// The first `count % parts` owners get one item more. Nothing is padded, so a run may be empty.
struct Partition {
  Index count = 0;
  Index parts = 1;
  Index width = 1;

  constexpr Index elements() const { return count * width; }

  /// Where the run of `part` starts; `start(parts)` is the end of the last run.
  constexpr Index start(Index part) const {
    return (part * (count / parts) + std::min(part, count % parts)) * width;
  }

  constexpr Range operator[](Index part) const { return {start(part), start(part + 1)}; }
};

}  // namespace dlpar
