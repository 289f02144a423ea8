// Work that may take longer than the deadline, such as writing to a slow disk.
#pragma once

#include <exception>

#include <dlpar/comm/agreement.hpp>

namespace dlpar::detail {

/// Collective: runs `work` on another thread, while this one tells the other ranks that it is
/// alive. Returns what it threw on this rank; a worker that is alone throws that. If `work` reads
/// and writes nothing for a whole deadline, the disk hangs, and the process ends.
std::exception_ptr attempt_patiently(Group& group, FunctionRef<void()> work);

/// Collective: like `fail_together`, however long `work` takes on any rank.
template <std::derived_from<Error> Failure>
void work_patiently(Group& group, FunctionRef<void()> work) {
  const std::exception_ptr failure = attempt_patiently(group, work);
  if (group.size() == 1) return;
  fail_together<Failure>(group, [&] {
    if (failure) std::rethrow_exception(failure);
  });
}

}  // namespace dlpar::detail

#ifndef DLPAR_COMPILED
#include <dlpar/comm/patience_impl.hpp>
#endif
