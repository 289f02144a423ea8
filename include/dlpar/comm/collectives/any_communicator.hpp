#pragma once

#include <string_view>

#include <dlpar/comm/collectives/policy.hpp>

namespace dlpar::detail {

/// A policy behind one indirect call for each collective, so that a trainer is compiled once.
class AnyCommunicator {
 public:
  template <Communicator C>
  explicit AnyCommunicator(const C& /*policy*/)
      : name_(C::name),
        is_device_library_(DeviceLibrary<C>),
        all_reduce_(&C::execute),
        reduce_scatter_(&C::execute),
        all_gather_(&C::execute),
        broadcast_(&C::execute),
        cost_(&C::cost),
        critical_path_(&C::critical_path) {}

  std::string_view name() const { return name_; }

  /// Its collectives are kernels that wait for each other, so two must never run side by side.
  bool is_device_library() const { return is_device_library_; }

  void execute(Group& group, const AllReduce& call) const { all_reduce_(group, call); }
  void execute(Group& group, const ReduceScatter& call) const { reduce_scatter_(group, call); }
  void execute(Group& group, const AllGather& call) const { all_gather_(group, call); }
  void execute(Group& group, const Broadcast& call) const { broadcast_(group, call); }

  Traffic cost(Collective collective, int ranks, Index bytes) const {
    return cost_(collective, ranks, bytes);
  }

  Traffic critical_path(Collective collective, int ranks, Index bytes) const {
    return critical_path_(collective, ranks, bytes);
  }

  template <Numbers R>
  void sum_scatter(Group& group, R&& values, const Blocks& blocks) const {
    reduce_scatter_(group, {Buffer::of(values), blocks, Reduction::sum<NumberOf<R>>()});
  }

  template <Numbers R>
  void gather(Group& group, R&& values, const Blocks& blocks) const {
    all_gather_(group, {Buffer::of(values), blocks});
  }

 private:
  std::string_view name_;
  bool is_device_library_;
  void (*all_reduce_)(Group&, const AllReduce&);
  void (*reduce_scatter_)(Group&, const ReduceScatter&);
  void (*all_gather_)(Group&, const AllGather&);
  void (*broadcast_)(Group&, const Broadcast&);
  Traffic (*cost_)(Collective, int, Index);
  Traffic (*critical_path_)(Collective, int, Index);
};

}  // namespace dlpar::detail
