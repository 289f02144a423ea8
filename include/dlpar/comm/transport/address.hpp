#pragma once

#include <cstdint>

namespace dlpar::detail {

/// A rank has its own thread, and one that communicates while that computes.
enum class Lane : std::uint8_t { main, background };

/// A thread of the whole job.
class Address {
 public:
  /// Nobody's.
  constexpr Address() noexcept = default;
  constexpr Address(int rank, Lane lane) : number_(2 * rank + static_cast<int>(lane)) {}

  constexpr int rank() const { return number_ / 2; }
  constexpr Lane lane() const { return static_cast<Lane>(number_ % 2); }
  constexpr Address on(Lane other) const { return {rank(), other}; }
  /// Counts the threads from 0.
  constexpr int number() const { return number_; }

  constexpr explicit operator bool() const { return number_ >= 0; }
  constexpr bool operator==(const Address&) const = default;

 private:
  int number_ = -1;
};

}  // namespace dlpar::detail
