#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include <dlpar/backend/backend.hpp>

namespace dlpar::detail {

/// All the memory of a worker's step, in one block. Buffers whose lifetimes do not meet share
/// space. The block only grows, so once the largest batch has been seen nothing is allocated.
template <Backend B>
class Arena {
 public:
  void clear() { requests_.clear(); }

  /// Asks for `size` scalars during `life`.
  void request(Values<B>& buffer, Index size, Range life) {
    buffer = {};
    if (size > 0) requests_.push_back({&buffer, size, life, std::ssize(requests_)});
  }

  /// Finds room for what was asked for, and returns the scalars that it takes, but allocates none.
  /// The largest buffers go first, each in the lowest gap.
  Index lay_out() {
    std::sort(requests_.begin(), requests_.end(), [](const Request& a, const Request& b) {
      return a.size != b.size ? a.size > b.size : a.number < b.number;
    });
    Index needed = 0;
    // The requests before `next` are placed, and in order of offset.
    for (auto next = requests_.begin(); next != requests_.end(); ++next) {
      for (auto other = requests_.begin(); other != next; ++other) {
        if (overlap(other->life, next->life).empty()) continue;
        if (next->end() <= other->offset) break;
        next->offset = std::max(next->offset, other->end());
      }
      needed = std::max(needed, next->end());
      const auto by_offset = [](const Request& a, const Request& b) { return a.offset < b.offset; };
      std::rotate(std::upper_bound(requests_.begin(), next, *next, by_offset), next, next + 1);
    }
    return needed;
  }

  /// Sets every buffer that was asked for.
  void place(B& backend) {
    const Values<B> memory = memory_.at_least(backend, lay_out());
    for (const Request& request : requests_) {
      *request.buffer = memory.subspan(request.offset, request.size);
    }
  }

  /// In scalars.
  Index size() const { return memory_.size(); }

 private:
  static constexpr Index alignment = 64;

  struct Request {
    Values<B>* buffer;
    Index size;
    Range life;
    Index number;
    Index offset = 0;

    Index end() const { return offset + round_up(size, alignment); }
  };

  std::vector<Request> requests_;
  GrowingArray<B> memory_;
};

}  // namespace dlpar::detail
