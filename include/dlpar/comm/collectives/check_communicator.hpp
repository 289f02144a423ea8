// Checks a communicator policy against plain arithmetic, and against its own `cost`.
#pragma once

#include <chrono>
#include <concepts>
#include <string>

#include <dlpar/comm/collectives/any_communicator.hpp>

namespace dlpar {

struct CommunicatorCheckOptions {
  double tolerance = 1e-6;  ///< Of a sum of `float`s, relative to its size. All else is exact.
  bool cost = true;         ///< Whether to compare what is sent with `cost`.
  /// For the check on threads, after which a policy that hangs has failed.
  std::chrono::milliseconds deadline = std::chrono::seconds(20);
};

struct CommunicatorCheck {
  std::string problem;  ///< The first that was found, if any.

  explicit operator bool() const { return problem.empty(); }
};

namespace detail {

// Templates on the type of the values, so that only programs that check a policy compile them.

template <std::floating_point T>
CommunicatorCheck check_on_group(Group& group, const AnyCommunicator& policy,
                                 const CommunicatorCheckOptions& options);

template <std::floating_point T>
CommunicatorCheck check_on_threads(const AnyCommunicator& policy,
                                   const CommunicatorCheckOptions& options);

}  // namespace detail

/// Collective: checks every collective of `C` on this group, with empty, short, long and uneven
/// buffers. Every rank gets the same verdict.
template <Communicator C>
CommunicatorCheck check_communicator(Group& group, const CommunicatorCheckOptions& options = {}) {
  return detail::check_on_group<float>(group, detail::AnyCommunicator(C{}), options);
}

/// The same on 1 to 9 and on 13 threads of this process.
template <Communicator C>
CommunicatorCheck check_communicator(const CommunicatorCheckOptions& options = {}) {
  return detail::check_on_threads<float>(detail::AnyCommunicator(C{}), options);
}

}  // namespace dlpar

#ifndef DLPAR_COMPILED
#include <dlpar/comm/collectives/check_communicator_impl.hpp>
#endif
