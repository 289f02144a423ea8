// Which offsets are taken at which times. A segment tree over time keeps, at each of its nodes, the
// union of what is taken throughout the node's times and of what is taken at any of them. Buffers
// that lie side by side merge, so a search looks at a few runs and not at every buffer.
#pragma once

#include <algorithm>
#include <bit>
#include <vector>

#include <dlpar/core/index.hpp>

namespace dlpar::detail {

class FreeSpace {
 public:
  /// Everything is free at the times from 0 to below `end`.
  void reset(Index end) {
    leaves_ = static_cast<Index>(std::bit_ceil(static_cast<std::size_t>(end)));
    if (std::ssize(nodes_) < 2 * leaves_) nodes_.resize(2 * leaves_);
    for (Index i = 0; i < 2 * leaves_; ++i) {
      nodes_[i].throughout.clear();
      nodes_[i].at_times.clear();
    }
  }

  /// Takes the lowest run of `size` that is free during all of `life`, and returns its start.
  Index take(Index size, Range life) {
    obstacles_.clear();
    list_obstacles(1, {0, leaves_}, life);
    Index offset = 0;
    for (std::size_t i = 0, cleared = 0; cleared < obstacles_.size();
         i = (i + 1) % obstacles_.size()) {
      const Index past = first_gap(*obstacles_[i], offset, size);
      cleared = past == offset ? cleared + 1 : 1;
      offset = past;
    }
    mark(1, {0, leaves_}, life, {offset, offset + size});
    return offset;
  }

 private:
  using Runs = std::vector<Range>;  // ascending, and apart

  struct Node {
    Runs throughout;
    Runs at_times;
  };

  static Runs::const_iterator first_ending_after(const Runs& runs, Index offset) {
    return std::partition_point(runs.begin(), runs.end(),
                                [offset](Range run) { return run.end <= offset; });
  }

  static Index first_gap(const Runs& runs, Index offset, Index size) {
    for (auto run = first_ending_after(runs, offset);
         run != runs.end() && run->begin < offset + size; ++run)
      offset = run->end;
    return offset;
  }

  static void unite(Runs& runs, Range added) {
    const auto first = first_ending_after(runs, added.begin - 1);
    auto last = first;
    for (; last != runs.end() && last->begin <= added.end; ++last)
      added = {std::min(added.begin, last->begin), std::max(added.end, last->end)};
    if (first == last) return void(runs.insert(first, added));
    runs[first - runs.begin()] = added;
    runs.erase(first + 1, last);
  }

  void list_obstacles(Index node, Range times, Range life) {
    const Range common = overlap(times, life);
    if (common.empty() || nodes_[node].at_times.empty()) return;
    if (common == times) return obstacles_.push_back(&nodes_[node].at_times);
    if (!nodes_[node].throughout.empty()) obstacles_.push_back(&nodes_[node].throughout);
    const Index middle = times.begin + times.size() / 2;
    list_obstacles(2 * node, {times.begin, middle}, life);
    list_obstacles(2 * node + 1, {middle, times.end}, life);
  }

  void mark(Index node, Range times, Range life, Range taken) {
    const Range common = overlap(times, life);
    if (common.empty()) return;
    unite(nodes_[node].at_times, taken);
    if (common == times) return unite(nodes_[node].throughout, taken);
    const Index middle = times.begin + times.size() / 2;
    mark(2 * node, {times.begin, middle}, life, taken);
    mark(2 * node + 1, {middle, times.end}, life, taken);
  }

  Index leaves_ = 1;
  std::vector<Node> nodes_;
  std::vector<const Runs*> obstacles_;
};

}  // namespace dlpar::detail
