#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <list>
#include <mutex>
#include <vector>

#include <dlpar/comm/mpi/library.hpp>
#include <dlpar/comm/transport/job.hpp>
#include <dlpar/core/random.hpp>
#include <dlpar/core/watchdog.hpp>

namespace dlpar::detail::mpi {

/// A job's own copies of a communicator, so that its messages meet nobody else's.
class Communicators {
 public:
  /// Collective. If that does not return by the deadline, `lost` is set and MPI may still write
  /// here, so the object must be kept.
  void open(MPI_Comm parent, int workers, Clock::duration deadline, bool& lost) {
    Stopwatch waited;
    const auto await = [&](int started) {
      check(started);
      for (Backoff backoff; !completed(request_); backoff.rest(false, Clock::now())) {
        if (waited.read() < deadline) continue;
        lost = true;
        throw CommError(text("process ", process, " waited for the others to start the job until ",
                             "the deadline of ", in_seconds(deadline), " s"));
      }
    };
    check(MPI_Comm_rank(parent, &process));
    check(MPI_Comm_size(parent, &processes));
    for (MPI_Comm* copy : all_copies()) {
      await(MPI_Comm_idup(parent, copy, &request_));
      check(MPI_Comm_set_errhandler(*copy, MPI_ERRORS_RETURN));
    }

    hosts_.assign(processes, host_name_hash());
    await(MPI_Iallgather(MPI_IN_PLACE, 0, MPI_UINT64_T, hosts_.data(), 1, MPI_UINT64_T, eager,
                         &request_));

    int level = MPI_THREAD_SINGLE;
    check(MPI_Query_thread(&level));
    least_ = {workers, -workers, level == MPI_THREAD_MULTIPLE ? 1 : 0};
    await(MPI_Iallreduce(MPI_IN_PLACE, least_.data(), 3, MPI_INT, MPI_MIN, eager, &request_));
    allows_threads = least_[2] == 1;
    if (least_[0] != -least_[1]) {
      refuse(text("every process must have as many workers, but they have from ", least_[0], " to ",
                  -least_[1]));
    }
    if (workers > 1 && !allows_threads) {
      refuse("several workers in a process need MPI to be initialised with MPI_THREAD_MULTIPLE");
    }
  }

  /// By their names. It only tunes: both ends get the same answer, right or wrong.
  bool shares_host_with(int other) const { return hosts_[other] == hosts_[process]; }

  int local_process() const {
    return static_cast<int>(std::count(hosts_.begin(), hosts_.begin() + process, hosts_[process]));
  }

  /// Collective among `members`, one thread of each of their processes.
  MPI_Comm native(const Job& job, std::span<const Address> members) {
    const auto leads = [&](Address member) {
      return member.rank() % job.local_ranks() == 0 && member.lane() == members[0].lane();
    };
    if (std::ssize(members) == processes && std::all_of(members.begin(), members.end(), leads)) {
      return members[0].lane() == Lane::main ? of_all_on_main_ : of_all_in_background_;
    }
    {
      const std::lock_guard lock(mutex_);
      for (const Native& known : natives_) {
        if (std::equal(members.begin(), members.end(), known.members.begin(),
                       known.members.end())) {
          return known.comm;
        }
      }
    }
    std::vector<int> ranks;
    std::uint64_t hash = 0;
    for (const Address member : members) {
      ranks.push_back(job.process_of(member));
      hash = Random(hash).bits(member.number());
    }
    MPI_Group all = MPI_GROUP_NULL;
    MPI_Group some = MPI_GROUP_NULL;
    MPI_Comm comm = MPI_COMM_NULL;
    check(MPI_Comm_group(parent_of_natives_, &all));
    check(MPI_Group_incl(all, static_cast<int>(ranks.size()), ranks.data(), &some));
    // MPI has no form of this that does not block. The tag tells apart threads that do it at once.
    const auto tag = static_cast<int>(hash % least_tags);
    run_or_exit("the other processes of a subgroup in MPI_Comm_create_group",
                with_grace(job.deadline()),
                [&] { check(MPI_Comm_create_group(parent_of_natives_, some, tag, &comm)); });
    check(MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN));
    MPI_Group_free(&some);
    MPI_Group_free(&all);
    const std::lock_guard lock(mutex_);
    natives_.push_back({{members.begin(), members.end()}, comm});
    return comm;
  }

  void free() {
    for (Native& native : natives_) MPI_Comm_free(&native.comm);
    for (MPI_Comm* copy : all_copies()) MPI_Comm_free(copy);
  }

  static int greatest_tag() {
    int* greatest = nullptr;
    int found = 0;
    check(MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, static_cast<void*>(&greatest), &found));
    return found != 0 ? *greatest : least_tags;
  }

  MPI_Comm eager = MPI_COMM_NULL;
  MPI_Comm rendezvous = MPI_COMM_NULL;
  int process = 0;
  int processes = 1;
  bool allows_threads = false;

 private:
  static constexpr int least_tags = 32767;  // that the standard guarantees

  struct Native {
    std::vector<Address> members;
    MPI_Comm comm;
  };

  std::array<MPI_Comm*, 5> all_copies() {
    return {&eager, &rendezvous, &parent_of_natives_, &of_all_on_main_, &of_all_in_background_};
  }

  static std::uint64_t host_name_hash() {
    std::array<char, MPI_MAX_PROCESSOR_NAME> name{};
    int length = 0;
    check(MPI_Get_processor_name(name.data(), &length));
    std::uint64_t hash = 0;
    for (int i = 0; i < length; ++i) hash = Random(hash).bits(name[i]);
    return hash;
  }

  [[noreturn]] void refuse(const std::string& reason) {
    free();
    throw Error(reason);
  }

  MPI_Comm parent_of_natives_ = MPI_COMM_NULL;
  MPI_Comm of_all_on_main_ = MPI_COMM_NULL;
  MPI_Comm of_all_in_background_ = MPI_COMM_NULL;
  MPI_Request request_ = MPI_REQUEST_NULL;
  std::array<int, 3> least_{};
  std::vector<std::uint64_t> hosts_;
  std::mutex mutex_;
  std::list<Native> natives_;
};

}  // namespace dlpar::detail::mpi
