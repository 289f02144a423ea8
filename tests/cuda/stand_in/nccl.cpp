// NCCL's collectives, between the threads of one process. Each rank queues a copy of its input, and
// then, behind all ranks' copies, the making of its result. Every call is in progress until the
// communicator has been asked about it twice.

#include <nccl.h>

#include <atomic>
#include <barrier>
#include <chrono>
#include <cstring>
#include <map>
#include <mutex>
#include <set>
#include <thread>
#include <utility>
#include <vector>

#include "machine.hpp"

using namespace stand_in;

namespace {

struct Clique {
  explicit Clique(int ranks) : together(ranks), devices(ranks), inputs(ranks), copied(ranks) {}

  std::barrier<> together;
  std::vector<int> devices;
  std::vector<std::shared_ptr<std::vector<char>>> inputs;
  std::vector<Mark> copied;
};

std::mutex joining;
std::map<int, std::weak_ptr<Clique>> cliques;
std::atomic<int> last_id = 0;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)

struct ncclComm {
  std::shared_ptr<Clique> clique;
  int rank;
  ncclResult_t outcome = ncclSuccess;
  int questions_left = 0;
  bool is_hung = false;
  bool is_finalised = false;

  ncclResult_t begin() {
    require(questions_left == 0, "a call of NCCL while the last is in progress");
    questions_left = 2;
    return ncclInProgress;
  }
  int ranks() const { return static_cast<int>(clique->devices.size()); }
};

namespace {

thread_local bool is_in_group = false;
thread_local ncclComm_t used_in_group = nullptr;

/// Element `from + i` of the ranks `[first, last)` is summed into element `to + i` of the result.
struct Piece {
  int first;
  int last;
  std::size_t from;
  std::size_t to;
  std::size_t count;
};

template <class T>
ncclResult_t run_as(ncclComm_t comm, cudaStream_t stream, const void* input, std::size_t count,
                    void* output, const std::vector<Piece>& pieces) {
  Clique& clique = *comm->clique;
  require(device_of(stream) == clique.devices[comm->rank], "NCCL on another device");
  require_memory(stream, input, count * sizeof(T));
  for (const Piece& piece : pieces)
    require_memory(stream, static_cast<T*>(output) + piece.to, piece.count * sizeof(T));
  stand_in::count(&Counts::nccl_calls);
  const auto own = clique.inputs[comm->rank] =
      std::make_shared<std::vector<char>>(count * sizeof(T));
  launch(stream, [=] { std::memcpy(own->data(), input, own->size()); }, Work::other);
  clique.copied[comm->rank] = mark(stream);
  count_half_launched(1);
  std::this_thread::sleep_for(std::chrono::microseconds(20));  // Time for a mistake to show.
  clique.together.arrive_and_wait();
  count_half_launched(-1);
  if (settings().network != Network::sound && !std::exchange(comm->is_hung, true))
    count_hung(device_of(stream), 1);

  for (const Mark& point : clique.copied) wait_for(stream, point);
  launch(
      stream,
      [output, pieces, inputs = clique.inputs] {
        for (const Piece& piece : pieces) {
          for (std::size_t i = 0; i < piece.count; ++i) {
            T sum = 0;
            for (int rank = piece.first; rank < piece.last; ++rank)
              sum += reinterpret_cast<const T*>(inputs[rank]->data())[piece.from + i];
            static_cast<T*>(output)[piece.to + i] = sum;
          }
        }
      },
      Work::other);
  clique.together.arrive_and_wait();
  used_in_group = comm;
  return is_in_group ? ncclSuccess : comm->begin();
}

ncclResult_t run(ncclComm_t comm, cudaStream_t stream, ncclDataType_t type, const void* input,
                 std::size_t count, void* output, const std::vector<Piece>& pieces,
                 ncclRedOp_t how = ncclSum) {
  require(how == ncclSum && (type == ncclFloat || type == ncclDouble),
          "NCCL on other than sums of real numbers");
  return (type == ncclFloat ? run_as<float> : run_as<double>)(comm, stream, input, count, output,
                                                              pieces);
}

}  // namespace

const char* ncclGetErrorString(ncclResult_t result) {
  return result == ncclRemoteError ? "remote error" : "invalid usage";
}

ncclResult_t ncclGroupStart() {
  is_in_group = true;
  used_in_group = nullptr;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  is_in_group = false;
  return used_in_group != nullptr ? used_in_group->begin() : ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  const bool has_error =
      comm->is_hung && settings().network == Network::reports_error && comm->questions_left == 0;
  comm->questions_left -= comm->questions_left > 0 ? 1 : 0;
  *state = comm->questions_left > 0 ? ncclInProgress : has_error ? ncclRemoteError : comm->outcome;
  return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  const int number = ++last_id;
  std::memcpy(id->internal, &number, sizeof number);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int ranks, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  require(config->blocking == 0, "a communicator whose calls cannot be aborted");
  int number = 0;
  std::memcpy(&number, id.internal, sizeof number);
  std::shared_ptr<Clique> clique;
  {
    const std::lock_guard lock(joining);
    clique = cliques[number].lock();
    if (!clique) cliques[number] = clique = std::make_shared<Clique>(ranks);
  }
  clique->devices[rank] = current_device();
  clique->together.arrive_and_wait();
  const bool shares_device =
      std::ssize(std::set(clique->devices.begin(), clique->devices.end())) < ranks;
  *comm = new ncclComm{clique, rank, shares_device ? ncclInvalidUsage : ncclSuccess};
  count(&Counts::allocations);
  count(&Counts::alive);
  return (*comm)->begin();
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  if (comm->is_hung) count_hung(comm->clique->devices[comm->rank], -1);
  delete comm;
  count(&Counts::alive, -1);
  return ncclSuccess;
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
  require(!comm->is_hung, "a wait for a collective that never ends");
  comm->is_finalised = true;
  return comm->begin();
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  require(comm->is_finalised && comm->questions_left == 0,
          "the end of a communicator, which may block");
  require_no_half_launched();
  return ncclCommAbort(comm);
}

ncclResult_t ncclAllReduce(const void* input, void* output, size_t count, ncclDataType_t type,
                           ncclRedOp_t how, ncclComm_t comm, cudaStream_t stream) {
  return run(comm, stream, type, input, count, output, {{0, comm->ranks(), 0, 0, count}}, how);
}

ncclResult_t ncclReduce(const void* input, void* output, size_t count, ncclDataType_t type,
                        ncclRedOp_t how, int root, ncclComm_t comm, cudaStream_t stream) {
  return run(comm, stream, type, input, count, output,
             {{0, comm->ranks(), 0, 0, comm->rank == root ? count : 0}}, how);
}

ncclResult_t ncclBroadcast(const void* input, void* output, size_t count, ncclDataType_t type,
                           int root, ncclComm_t comm, cudaStream_t stream) {
  return run(comm, stream, type, input, count, output, {{root, root + 1, 0, 0, count}});
}

ncclResult_t ncclReduceScatter(const void* input, void* output, size_t each, ncclDataType_t type,
                               ncclRedOp_t how, ncclComm_t comm, cudaStream_t stream) {
  return run(comm, stream, type, input, each * comm->ranks(), output,
             {{0, comm->ranks(), each * comm->rank, 0, each}}, how);
}

ncclResult_t ncclAllGather(const void* input, void* output, size_t each, ncclDataType_t type,
                           ncclComm_t comm, cudaStream_t stream) {
  std::vector<Piece> pieces(comm->ranks());
  for (int rank = 0; rank < comm->ranks(); ++rank)
    pieces[rank] = {rank, rank + 1, 0, each * rank, each};
  return run(comm, stream, type, input, each, output, pieces);
}

// NOLINTEND(readability-identifier-naming)
