// NVIDIA's own collectives, for sums on devices. Each rank needs a device to itself. Buffers on the
// host, and other reductions, go the default way.
//
// NCCL chooses the algorithm, so it alone decides whether runs repeat bit for bit, and what it
// sends is not counted by `Group::sent`.
#pragma once

#include <nccl.h>

#include <memory>
#include <span>
#include <string_view>

#include <dlpar/backend/cuda/stream.hpp>
#include <dlpar/comm/collectives/automatic.hpp>
#include <dlpar/comm/transport/membership.hpp>

namespace dlpar {
namespace detail::gpu {

inline void check(ncclResult_t status) {
  if (status == ncclSuccess) return;
  throw CommError(text("NCCL: ", ncclGetErrorString(status),
                       status == ncclInvalidUsage ? "; it needs a device for each rank" : ""));
}

/// One collective of a group, queued on the group's stream.
class NcclCall {
 public:
  NcclCall(Group& group, const Buffer& values)
      : stream_(static_cast<Stream&>(group.membership().endpoint.port().stream()).handle()),
        comm_(communicator_of(group)),
        type_(values.holds<float>() ? ncclFloat : ncclDouble),
        rank_(group.rank()),
        ranks_(group.size()) {
    // NCCL checks nothing, and its kernels wait without a deadline. Our own messages do both.
    group.meet();
    group.flush();
  }

  void run(const AllReduce& call) const {
    check(ncclAllReduce(call.values.data, call.values.data, call.values.count, type_, ncclSum,
                        comm_, stream_));
  }

  void run(const Broadcast& call) const { check(broadcast(call.values, call.root)); }

  void run(const ReduceScatter& call) const {
    if (is_even(call.blocks)) {
      return check(ncclReduceScatter(call.values.data, call.block(rank_).data,
                                     call.block(rank_).count, type_, ncclSum, comm_, stream_));
    }
    for_each_root(
        [&](int root) {
          const Buffer block = call.block(root);
          return ncclReduce(block.data, block.data, block.count, type_, ncclSum, root, comm_,
                            stream_);
        },
        call.blocks);
  }

  void run(const AllGather& call) const {
    if (is_even(call.blocks)) {
      return check(ncclAllGather(call.block(rank_).data, call.values.data, call.block(rank_).count,
                                 type_, comm_, stream_));
    }
    for_each_root([&](int root) { return broadcast(call.block(root), root); }, call.blocks);
  }

 private:
  static ncclComm_t communicator_of(Group& group) {
    std::shared_ptr<void>& kept = group.membership().library;
    if (!kept) {
      ncclUniqueId id{};
      if (group.rank() == 0) check(ncclGetUniqueId(&id));
      Tree::run(group, Broadcast{Buffer::of(std::span(id.internal)), 0});
      group.meet();  // Joining blocks, so all must be known to come.
      group.flush();
      ncclComm_t comm = nullptr;
      check(ncclCommInitRank(&comm, group.size(), id, group.rank()));
      kept.reset(comm, [&job = group.membership().endpoint.job()](ncclComm_t made) {
        job.failed() ? ncclCommAbort(made) : ncclCommDestroy(made);
      });
    }
    return static_cast<ncclComm_t>(kept.get());
  }

  bool is_even(const Blocks& blocks) const {
    for (int rank = 1; rank < ranks_; ++rank) {
      if (blocks[rank].size() != blocks[0].size()) return false;
    }
    return true;
  }

  ncclResult_t broadcast(const Buffer& values, int root) const {
    return ncclBroadcast(values.data, values.data, values.count, type_, root, comm_, stream_);
  }

  /// NCCL has no uneven collectives, but fuses a group of calls.
  void for_each_root(FunctionRef<ncclResult_t(int)> call, const Blocks& blocks) const {
    check(ncclGroupStart());
    ncclResult_t status = ncclSuccess;
    for (int root = 0; root < ranks_ && status == ncclSuccess; ++root) {
      if (!blocks[root].empty()) status = call(root);
    }
    const ncclResult_t ended = ncclGroupEnd();
    check(status != ncclSuccess ? status : ended);
  }

  cudaStream_t stream_;  // first: getting it selects the device
  ncclComm_t comm_;
  ncclDataType_t type_;
  int rank_;
  int ranks_;
};

}  // namespace detail::gpu

struct Nccl : Policy<Nccl> {
  static constexpr std::string_view name = "nccl";
  static constexpr bool is_device_library = true;

  template <class Call>
  static void run(Group& group, const Call& call) {
    const Buffer& values = call.values;
    bool fits =
        values.on_device && values.count > 0 && (values.holds<float>() || values.holds<double>());
    if constexpr (requires { call.reduce; }) fits = fits && call.reduce.is_sum();
    fits ? detail::gpu::NcclCall(group, values).run(call) : Automatic::run(group, call);
  }
};

}  // namespace dlpar
