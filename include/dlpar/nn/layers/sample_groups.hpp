// Which samples share a `BatchNorm`'s statistics, and how their sums are put together.
#pragma once

#include <algorithm>
#include <functional>

#include <dlpar/graph/row_stage.hpp>

namespace dlpar::detail {

/// The samples that a group and a chunk have in common.
struct GroupPart {
  Index group;
  Index chunk;

  /// Those of a group follow each other, and so do those of a chunk.
  Index number() const { return group + chunk; }
};

/// Equal blocks of one part.
struct BlockStack {
  Index group;
  Index first;  ///< The number of the first block.
  Range rows;
  Stack stack;
};

/// The groups into which the samples of all workers fall. A reproducible run's chunks cut them into
/// parts, each of which one worker has; otherwise a group is one part. This worker's rows in each
/// part are cut into blocks, of which the last may be short.
struct SampleGroups {
  Index size;
  Index total;
  Range own;
  Index pixels;
  Index chunk = 0;

  Index count() const { return ceil_div(total, size); }
  Range samples_of(Index group) const { return piece(group * size, size, total); }
  Index all_rows(Index group) const { return samples_of(group).size() * pixels; }

  Range chunks_in(Range samples) const {
    if (chunk == 0) return {0, 1};
    return samples.empty() ? Range{} : Range{samples.begin / chunk, ceil_div(samples.end, chunk)};
  }

  /// Not every number below this is a part's, nor below the next a block's.
  Index parts() const { return count() + chunks_in({0, total}).end - 1; }
  Index blocks() const { return own.size() * pixels / block_rows + parts(); }

  Range parts_of_group(Index group) const {
    const Range chunks = chunks_in(samples_of(group));
    return {group + chunks.begin, group + chunks.end};
  }

  Range parts_of_chunk(Index number) const {
    if (chunk == 0) return {0, count()};
    const Range samples = piece(number * chunk, chunk, total);
    return {number + samples.begin / size, number + ceil_div(samples.end, size)};
  }

  void for_each_part(FunctionRef<void(GroupPart)> task) const {
    for (Index group = 0; group < count(); ++group) {
      const Range chunks = chunks_in(samples_of(group));
      for (Index number = chunks.begin; number < chunks.end; ++number) task({group, number});
    }
  }

  Range own_rows(Range samples) const {
    const auto row_of = [&](Index sample) {
      return (std::clamp(sample, own.begin, own.end) - own.begin) * pixels;
    };
    return {row_of(samples.begin), row_of(samples.end)};
  }

  Range own_rows(GroupPart part) const {
    const Range all = samples_of(part.group);
    return own_rows(chunk == 0 ? all
                               : overlap(all, {part.chunk * chunk, (part.chunk + 1) * chunk}));
  }

  Range blocks_of(GroupPart part) const {
    const Index first = own_rows(part).begin / block_rows + part.number();
    return {first, first + ceil_div(own_rows(part).size(), block_rows)};
  }

  void for_each_in(Range rows, FunctionRef<void(GroupPart, Range own)> task) const {
    for (Index row = rows.begin; row < rows.end;) {
      const Index sample = own.begin + row / pixels;
      const GroupPart part{sample / size, chunk > 0 ? sample / chunk : 0};
      const Range common = overlap(rows, own_rows(part));
      task(part, common);
      row = common.end;
    }
  }

  /// For the blocks whose last row is among those.
  void for_each_stack_ending_in(Range rows, Index columns,
                                FunctionRef<void(const BlockStack&)> task) const {
    for_each_in(rows, [&](GroupPart part, Range some) {
      const Range all = own_rows(part);
      const auto whole = [&](Index row) { return (row - all.begin) / block_rows * block_rows; };
      const Range done{whole(some.begin), some.end == all.end ? all.size() : whole(some.end)};
      for_each_stack(done, block_rows, columns, [&](Range run, const Stack& stack) {
        task({part.group,
              blocks_of(part).begin + run.begin / block_rows,
              {all.begin + run.begin, all.begin + run.end},
              stack});
      });
    });
  }
};

/// Rows of sums: one for each group, to which the parts and the workers add.
template <Backend B>
class GroupSums {
 public:
  static Index size(const SampleGroups& groups, Index width) {
    return (groups.count() + (groups.chunk > 0 ? groups.parts() : 0)) * width;
  }

  /// It takes the start of `memory`.
  GroupSums(const SampleGroups& groups, Index width, Values<B> memory)
      : groups_(groups), width_(width), memory_(memory.first(size(groups, width))) {}

  Values<B> of_group(Index group) const { return memory_.subspan(group * width_, width_); }
  /// To be set to this worker's terms.
  Values<B> of_parts() const { return memory_.subspan(memory_.size() - groups_.parts() * width_); }
  Values<B> of_part(GroupPart part) const {
    return of_parts().subspan(part.number() * width_, width_);
  }

  /// Collective. With chunks, all workers' terms of a part but one are zero, so their order is no
  /// matter.
  void add_up(B& backend, const std::function<void(Values<B>)>& sum_over_workers) const {
    sum_over_workers(of_parts());
    for (Index group = 0; group < groups_.count() && groups_.chunk > 0; ++group) {
      const Range parts = groups_.parts_of_group(group);
      SumOfBlocks<B>::into(backend, of_group(group),
                           of_parts().subspan(parts.begin * width_, parts.size() * width_), 0, 1);
    }
  }

 private:
  SampleGroups groups_;
  Index width_;
  Values<B> memory_;
};

}  // namespace dlpar::detail
