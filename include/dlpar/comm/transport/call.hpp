#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <ostream>
#include <string_view>

#include <dlpar/tensor/buffer.hpp>

namespace dlpar::detail {

/// The start of a name, held by value so that it can be sent to another process.
class Label {
 public:
  constexpr Label() = default;
  constexpr Label(const char* name) : Label(std::string_view(name)) {}
  constexpr Label(std::string_view name) { name.copy(letters_.data(), letters_.size() - 1); }

  bool operator==(const Label&) const = default;
  friend std::ostream& operator<<(std::ostream& out, const Label& label) {
    return out << label.letters_.data();
  }

 private:
  std::array<char, 24> letters_{};
};

/// What a rank believes that its group is doing. It goes with every message, so ranks that
/// disagree are told so and never mix their data.
struct Call {
  std::uint64_t group = 0;
  Index number = 0;  ///< Counts the calls of the group.
  Label operation = {};
  Label policy = "the group's";
  Index count = -1;  ///< Of elements, if it has any.
  NumberType type = {};
  bool on_device = false;
  int root = -1;
  std::uint64_t blocks = 0;  ///< Their fingerprint.

  bool operator==(const Call&) const = default;
  bool has_place_of(const Call& other) const {
    return group == other.group && number == other.number;
  }

  friend std::ostream& operator<<(std::ostream& out, const Call& call) {
    constexpr std::array kinds{"uint", "int", "float"};
    out << call.policy << ' ' << call.operation;
    if (call.count >= 0) {
      out << " of " << call.count << " elements of " << kinds[static_cast<int>(call.type.kind)]
          << 8 * call.type.size;
    }
    if (call.on_device) out << " on a device";
    if (call.root >= 0) out << ", with root " << call.root;
    return out << " (call " << call.number << ')';
  }
};

}  // namespace dlpar::detail
