// A transport moves bytes between ranks. It knows nothing of the algorithms above it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <ostream>
#include <span>
#include <string_view>

#include <dlpar/core/function_ref.hpp>
#include <dlpar/core/index.hpp>

namespace dlpar::detail {

/// What a rank believes that its group is doing. It goes with every message, so ranks that
/// disagree are told so and never mix their data.
struct Call {
  std::uint64_t group = 0;
  Index number = 0;  ///< Counts the calls of the group.
  std::string_view operation = {};
  std::string_view policy = {};
  Index count = 0;
  Index element_size = 0;
  int root = -1;

  bool operator==(const Call&) const = default;

  friend std::ostream& operator<<(std::ostream& out, const Call& call) {
    out << call.policy << ' ' << call.operation << " of " << call.count << " elements ("
        << call.element_size << " bytes each";
    if (call.root >= 0) out << ", from rank " << call.root;
    return out << ", call " << call.number << ')';
  }
};

/// One rank's end. Peers are ranks of the whole job. Messages between two ranks in one group keep
/// their order. Every wait has a deadline, and throws `CommError` if the job has failed.
class Transport {
 public:
  virtual void begin(const Call& call) = 0;

  /// Returns at once; `bytes` must stay as they are until `flush` returns or anything throws.
  virtual void post(int peer, std::span<const std::byte> bytes) = 0;

  /// Shows the next message from `peer` to `consume`, possibly in the sender's own memory.
  virtual void receive(int peer, Index bytes, FunctionRef<void(const std::byte*)> consume) = 0;

  /// Waits until all that this rank has posted has been received.
  virtual void flush() = 0;

  /// Fails the job, and takes back what this rank has posted. The first reason is kept.
  virtual void abort(std::exception_ptr reason) noexcept = 0;

 protected:
  ~Transport() = default;
};

}  // namespace dlpar::detail
