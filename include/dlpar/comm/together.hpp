#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <string>

#include <dlpar/comm/butterfly.hpp>

namespace dlpar::detail {

/// Collective: runs `work`, which must not communicate. If it throws a `Failure` on any rank, all
/// throw that of the lowest such rank, so they stay in step and may catch it and go on.
template <std::derived_from<Error> Failure>
void fail_together(Group& group, FunctionRef<void()> work) {
  std::string message;
  std::array first_failed{group.size()};
  try {
    work();
  } catch (const Failure& failure) {
    message = failure.what();
    first_failed[0] = group.rank();
  }
  Butterfly::all_reduce(group, first_failed, [](int a, int b) { return std::min(a, b); });
  if (first_failed[0] == group.size()) return;

  std::array length{message.size()};
  Butterfly::broadcast(group, length, first_failed[0]);
  message.resize(length[0]);
  Butterfly::broadcast(group, message, first_failed[0]);
  throw Failure(message);
}

}  // namespace dlpar::detail
