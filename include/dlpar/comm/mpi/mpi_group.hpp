#pragma once

#include <chrono>
#include <exception>
#include <memory>
#include <optional>

#include <dlpar/comm/launch.hpp>
#include <dlpar/comm/mpi/wire.hpp>
#include <dlpar/comm/transport/membership.hpp>

namespace dlpar {

/// Whether a job has given up on a process that stopped answering. MPI must then be ended with
/// `MPI_Abort`, and not be used for anything else.
inline bool has_lost_a_process() { return detail::mpi::lost_a_process; }

struct MpiGroupOptions {
  std::chrono::milliseconds deadline = default_deadline;
};

/// A group of the processes of a communicator, for a program that already uses MPI. It works on
/// duplicates of the communicator, calls MPI from a second thread only at `MPI_THREAD_MULTIPLE`,
/// and never initialises, finalises or aborts MPI.
class MpiGroup {
 public:
  /// Collective over `comm`. Ranks are those of `comm`.
  explicit MpiGroup(MPI_Comm comm, const MpiGroupOptions& options = {})
      : job_(1, detail::checked_deadline(options.deadline), connect(comm, options)),
        group_(detail::Membership::of_world(job_, job_.first_rank())) {
    detail::Watched::set_deadline(job_.deadline());
  }

  MpiGroup(const MpiGroup&) = delete;
  MpiGroup& operator=(const MpiGroup&) = delete;

  /// Closes, but cannot report. If an exception is passing, the other ranks are told to stop.
  ~MpiGroup() {
    if (closed_ || detail::mpi::is_finalised()) return;
    detail::Endpoint& own = group_.membership().endpoint;
    if (std::uncaught_exceptions() > exceptions_at_start_) {
      own.abort(std::make_exception_ptr(CommError("an exception destroyed its MpiGroup")));
    }
    own.leave();
    job_.wire()->close();
  }

  Group& group() {
    if (closed_) throw Error("the MpiGroup is closed");
    return group_;
  }

  /// Collective: waits for the other ranks, frees the duplicates, and throws if any rank has
  /// failed. The group, and the trainers and subgroups made from it, must not be used again.
  void close() {
    if (std::exchange(closed_, true)) return;
    group_.membership().endpoint.leave();
    job_.finish();
  }

 private:
  static std::unique_ptr<detail::Wire> connect(MPI_Comm comm, const MpiGroupOptions& options) {
    namespace mpi = detail::mpi;
    if (!mpi::is_initialised() || mpi::is_finalised()) throw Error("MpiGroup: MPI is not running");
    int is_inter = 0;
    if (comm != MPI_COMM_NULL) mpi::check(MPI_Comm_test_inter(comm, &is_inter));
    if (comm == MPI_COMM_NULL || is_inter != 0) {
      throw Error("MpiGroup: the communicator is null, or an intercommunicator");
    }
    return std::make_unique<mpi::MpiWire>(comm, 1, detail::checked_deadline(options.deadline));
  }

  detail::Job job_;
  Group group_;
  int exceptions_at_start_ = std::uncaught_exceptions();
  bool closed_ = false;
};

}  // namespace dlpar
