#pragma once

#include <functional>

#include <dlpar/comm/policy.hpp>

namespace dlpar::detail {

/// A policy behind one indirect call for each collective, so that a trainer is compiled once.
class AnyCommunicator {
 public:
  template <Communicator C>
  explicit AnyCommunicator(C /*policy*/)
      : all_reduce_(&C::execute),
        reduce_scatter_(&C::execute),
        all_gather_(&C::execute),
        broadcast_(&C::execute) {}

  template <Numbers R>
  void sum(Group& group, R&& values) const {
    all_reduce_(group, {Buffer::of(values), Reduction::of<NumberOf<R>>(plus)});
  }

  template <Numbers R>
  void sum_scatter(Group& group, R&& values, const Partition& blocks) const {
    reduce_scatter_(group, {Buffer::of(values), blocks, Reduction::of<NumberOf<R>>(plus)});
  }

  template <Numbers R>
  void gather(Group& group, R&& values, const Partition& blocks) const {
    all_gather_(group, {Buffer::of(values), blocks});
  }

  template <Numbers R>
  void broadcast(Group& group, R&& values, int root) const {
    broadcast_(group, {Buffer::of(values), root});
  }

 private:
  static constexpr std::plus<> plus{};

  void (*all_reduce_)(Group&, const AllReduce&);
  void (*reduce_scatter_)(Group&, const ReduceScatter&);
  void (*all_gather_)(Group&, const AllGather&);
  void (*broadcast_)(Group&, const Broadcast&);
};

}  // namespace dlpar::detail
