#pragma once

#include <dlpar/backend/cpu/panels.hpp>

namespace dlpar::detail::cpu {

/// Hands out pieces of an operation's scratch buffer. Without a buffer it only counts, so the code
/// that divides the memory is also the code that says how much is needed.
template <class T>
class Scratch {
 public:
  explicit Scratch(T* buffer = nullptr) : buffer_(buffer) {}

  T* take(Index size) {
    T* first = buffer_ == nullptr ? nullptr : buffer_ + used_;
    used_ += staggered(size);
    return first;
  }

  Index used() const { return used_; }

 private:
  T* buffer_;
  Index used_ = 0;
};

}  // namespace dlpar::detail::cpu
