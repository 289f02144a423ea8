// Tells data apart by 64 bits. It guards against slips, not against an adversary. Files keep its
// values, so the arithmetic must never change.
#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>

namespace dlpar::detail {

class Digest {
 public:
  void add_word(std::uint64_t word) { lanes_[0] = mixed(lanes_[0], word); }

  void add_bytes(std::span<const std::byte> bytes) {
    add_word(bytes.size());
    for (; bytes.size() >= sizeof(Lanes); bytes = bytes.subspan(sizeof(Lanes)))
      add_block(bytes.data());
    if (bytes.empty()) return;
    std::array<std::byte, sizeof(Lanes)> rest{};
    std::copy(bytes.begin(), bytes.end(), rest.begin());
    add_block(rest.data());
  }

  void add_text(std::string_view words) { add_bytes(std::as_bytes(std::span(words))); }

  /// Reals count as `float`, so that a run may go on in the other precision.
  template <class T>
  void add_numbers(std::span<const T> numbers) {
    if constexpr (std::floating_point<T> && !std::same_as<T, float>) {
      std::array<float, piece_length> rounded;
      for (; !numbers.empty(); numbers = numbers.subspan(std::min(numbers.size(), piece_length))) {
        const std::size_t count = std::min(numbers.size(), piece_length);
        for (std::size_t i = 0; i < count; ++i) rounded[i] = static_cast<float>(numbers[i]);
        add_numbers(std::span<const float>(rounded.data(), count));
      }
    } else {
      for (; numbers.size() > piece_length; numbers = numbers.subspan(piece_length))
        add_bytes(std::as_bytes(numbers.first(piece_length)));
      if (!numbers.empty()) add_bytes(std::as_bytes(numbers));
    }
  }

  std::uint64_t value() const {
    std::uint64_t all = 0;
    for (const std::uint64_t lane : lanes_) all = mixed(mixed(all, lane), 0);
    return all;
  }

  /// Such as "#3fa0c2d94b17e685".
  std::string words() const {
    std::array<char, 17> digits{'#'};
    return {digits.data(), std::to_chars(digits.data() + 1, digits.data() + 17, value(), 16).ptr};
  }

 private:
  using Lanes = std::array<std::uint64_t, 4>;  // Independent, so that their products overlap.

  static constexpr std::size_t piece_length = 1024;

  static constexpr std::uint64_t mixed(std::uint64_t state, std::uint64_t word) {
    const std::uint64_t product = (state ^ word) * 0x9E3779B97F4A7C15;
    return (product ^ product >> 29) * 0xBF58476D1CE4E5B9 + 1;
  }

  void add_block(const std::byte* bytes) {
    Lanes block;
    std::memcpy(block.data(), bytes, sizeof block);
    lanes_ = {mixed(lanes_[0], block[0]), mixed(lanes_[1], block[1]), mixed(lanes_[2], block[2]),
              mixed(lanes_[3], block[3])};
  }

  Lanes lanes_{1, 2, 3, 4};
};

inline std::string digest_of(std::string_view words) {
  Digest digest;
  digest.add_text(words);
  return digest.words();
}

}  // namespace dlpar::detail
