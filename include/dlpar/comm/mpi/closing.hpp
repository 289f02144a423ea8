// How the processes of a job part. Nothing may be under way when their communicators are freed.
#pragma once

#include <cstdint>
#include <exception>
#include <string>
#include <vector>

#include <dlpar/comm/group.hpp>
#include <dlpar/comm/mpi/eager.hpp>
#include <dlpar/comm/transport/membership.hpp>

namespace dlpar::detail::mpi {

/// Its steps are collective, and return false if a process has stopped answering. MPI may then
/// still write here, so the object must be kept.
class Closing {
 public:
  /// Polls until the condition holds, or gives up.
  using Await = FunctionRef<bool(FunctionRef<bool()>)>;

  /// With our own messages, so that a process that does not come is named.
  static void meet_the_others(Job& job) {
    Endpoint own(job, {job.first_rank(), Lane::main});
    try {
      std::vector<Address> firsts;
      for (int rank = 0; rank < job.size(); rank += job.local_ranks())
        firsts.emplace_back(rank, Lane::main);
      Group group({own, firsts, ~std::uint64_t{0}});
      group.collective({.operation = "last barrier"}, [&] { group.meet(); });
    } catch (...) {
      own.abort(std::current_exception());
    }
  }

  /// Once no more are sent. Afterwards every process knows of a failure in any.
  bool collect_eager(const EagerChannel& eager, MPI_Comm comm, Await await) {
    const int started = MPI_Ireduce_scatter_block(eager.sent().data(), &eager_due_, 1, MPI_INT64_T,
                                                  MPI_SUM, comm, &request_);
    return finish(started, await) &&
           await([&] { return eager.received() == eager_due_ && eager.all_gone(); });
  }

  /// A short message is sent without waiting, so a rank that skipped its call shows only now.
  bool check_all_was_read(Job& job, MPI_Comm comm, Await await) {
    Message unread;
    first_with_mail_ = job.size();
    for (int i = 2 * job.local_ranks() - 1; i >= 0; --i) {
      const Message found = job.mailboxes()[i].find([](const Message&) { return true; });
      if (!found.sender) continue;
      unread = found;
      first_with_mail_ = job.first_rank() + i / 2;
    }
    const int started =
        MPI_Iallreduce(MPI_IN_PLACE, &first_with_mail_, 1, MPI_INT, MPI_MIN, comm, &request_);
    if (!finish(started, await)) return false;
    const int rank = first_with_mail_;
    if (rank == job.size()) return true;
    const std::string call = job.is_local({rank, Lane::main}) ? text(unread.call) : "a call";
    job.fail(rank, std::make_exception_ptr(
                       CommError(text("rank ", rank, " has finished without its part in ", call,
                                      "; every rank must make every collective call"))));
    return true;
  }

 private:
  bool finish(int started, Await await) {
    return await([&] { return check(started), completed(request_); });
  }

  MPI_Request request_ = MPI_REQUEST_NULL;
  Index eager_due_ = 0;
  int first_with_mail_ = 0;
};

}  // namespace dlpar::detail::mpi
