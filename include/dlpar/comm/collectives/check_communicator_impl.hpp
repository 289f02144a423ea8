#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include <dlpar/comm/agreement.hpp>
#include <dlpar/comm/collectives/check_communicator.hpp>
#include <dlpar/comm/collectives/tree.hpp>
#include <dlpar/comm/launch.hpp>

namespace dlpar::detail {

template <std::floating_point T>
class CommunicatorChecker {
 public:
  CommunicatorChecker(Group& group, const AnyCommunicator& policy,
                      const CommunicatorCheckOptions& options)
      : group_(group), policy_(policy), options_(options), ranks_(group.size()) {}

  /// Collective.
  CommunicatorCheck run() {
    // The last is long enough for another algorithm, and to be sent in pieces.
    for (const Index length : {0, 1, ranks_ - 1, ranks_ + 1, 1000, 150'001}) {
      check_all_reduce(length);
      for (const int root : {0, ranks_ / 2, ranks_ - 1}) check_broadcast(length, root);
      check_blocks(Partition{length, ranks_});
    }
    std::vector<Index> lengths(ranks_);
    for (int rank = 0; rank < ranks_; ++rank) lengths[rank] = rank % 3 == 1 ? 0 : 7 * rank + 2;
    check_blocks(UnevenPartition(lengths));
    check_other_reductions();
    // With two levels only the leaders run the policy.
    if (options_.cost && !has_two_levels(group_)) {
      for (const Index block : {16, 1024, 16384}) check_costs(block);
    }
    const int first = compare(group_, "", {}, !problem_.empty());
    return {first < ranks_ ? words_of(group_, first, problem_) : ""};
  }

 private:
  static T value(int rank, Index i) { return (1 + Random(rank).uniform(i)) / 3; }

  std::vector<T> own_values(Index length) const {
    std::vector<T> values(length);
    for (Index i = 0; i < length; ++i) values[i] = value(group_.rank(), i);
    return values;
  }

  void expect(bool condition, const char* operation, Index length, const std::string& otherwise) {
    if (condition || !problem_.empty()) return;
    problem_ = text(policy_.name(), ' ', operation, " of ", length, " elements, on rank ",
                    group_.rank(), " of ", ranks_, ": ", otherwise);
  }

  bool is_sum(const std::vector<T>& values, Range range) const {
    for (Index i = range.begin; i < range.end; ++i) {
      double sum = 0;
      for (int rank = 0; rank < ranks_; ++rank) sum += value(rank, i);
      if (!(std::abs(values[i] - sum) <= options_.tolerance * sum)) return false;
    }
    return true;
  }

  static bool is_from(int rank, const std::vector<T>& values, Range range) {
    for (Index i = range.begin; i < range.end; ++i) {
      if (values[i] != value(rank, i)) return false;
    }
    return true;
  }

  void check_all_reduce(Index length) {
    std::vector<T> values = own_values(length);
    policy_.execute(group_, AllReduce{Buffer::of(values), Reduction::sum<T>()});
    expect(is_sum(values, {0, length}), "all_reduce", length, "the sum is wrong");
    std::vector<T> first = values;
    Tree::broadcast(group_, first);
    expect(first == values, "all_reduce", length, "the bits differ from rank 0's");
  }

  void check_broadcast(Index length, int root) {
    std::vector<T> values = own_values(length);
    policy_.execute(group_, Broadcast{Buffer::of(values), root});
    expect(is_from(root, values, {0, length}), "broadcast", length,
           "the values are not the root's");
  }

  void check_blocks(const Blocks& blocks) {
    const Index length = blocks.elements();
    std::vector<T> values = own_values(length);
    policy_.sum_scatter(group_, values, blocks);
    expect(is_sum(values, blocks[group_.rank()]), "reduce_scatter", length, "the sum is wrong");
    values = own_values(length);
    policy_.gather(group_, values, blocks);
    for (int rank = 0; rank < ranks_; ++rank) {
      expect(is_from(rank, values, blocks[rank]), "all_gather", length, "a block is wrong");
    }
  }

  void check_other_reductions() {
    std::array count{(std::int64_t{1} << 40) + 1};
    policy_.execute(group_, AllReduce{Buffer::of(count), Reduction::sum<std::int64_t>()});
    expect(count[0] == ranks_ * ((std::int64_t{1} << 40) + 1), "all_reduce", 1,
           "a sum of integers is wrong");
    constexpr auto fraction = static_cast<T>(0.001);
    const auto larger = [](T a, T b) { return std::max(a, b); };
    std::array greatest{static_cast<T>(group_.rank()) + fraction};
    policy_.execute(group_, AllReduce{Buffer::of(greatest), Reduction::of<T>(larger)});
    expect(greatest[0] == static_cast<T>(ranks_ - 1) + fraction, "all_reduce", 1,
           "a maximum is wrong");
  }

  void check_costs(Index block) {
    const Partition blocks{block * ranks_, ranks_};
    std::vector<T> zeros(blocks.count);
    const Buffer values = Buffer::of(zeros);
    const Reduction sum = Reduction::sum<T>();
    check_cost(Collective::all_reduce, "all_reduce", AllReduce{values, sum});
    check_cost(Collective::reduce_scatter, "reduce_scatter", ReduceScatter{values, blocks, sum});
    check_cost(Collective::all_gather, "all_gather", AllGather{values, blocks});
    check_cost(Collective::broadcast, "broadcast", Broadcast{values, 0});
  }

  template <class Call>
  void check_cost(Collective collective, const char* operation, const Call& call) {
    const Traffic before = group_.sent();
    policy_.execute(group_, call);
    const Traffic own = group_.sent() - before;
    std::array most{own.messages, own.bytes};
    Tree::all_reduce(group_, most, [](Index a, Index b) { return std::max(a, b); });
    const Traffic stated = policy_.cost(collective, ranks_, call.values.bytes());
    // A policy that halves the buffer may be left with an odd element in each message.
    const Index rounding = stated.messages * call.values.type.size * (ranks_ > 16 ? 1 : 0);
    expect(most[0] == stated.messages && std::abs(most[1] - stated.bytes) <= rounding, operation,
           call.values.count,
           text("its cost is ", stated.messages, " messages and ", stated.bytes,
                " bytes, but it sends ", most[0], " and ", most[1]));
  }

  Group& group_;
  AnyCommunicator policy_;
  CommunicatorCheckOptions options_;
  std::string problem_;
  int ranks_;
};

template <std::floating_point T>
CommunicatorCheck check_on_group(Group& group, const AnyCommunicator& policy,
                                 const CommunicatorCheckOptions& options) {
  return CommunicatorChecker<T>(group, policy, options).run();
}

template <std::floating_point T>
CommunicatorCheck check_on_threads(const AnyCommunicator& policy,
                                   const CommunicatorCheckOptions& options) {
  CommunicatorCheck result;
  for (const int workers : {1, 2, 3, 4, 5, 6, 7, 8, 9, 13}) {
    try {
      launch({workers, options.deadline, false}, [&](Group& world) {
        const CommunicatorCheck check = check_on_group<T>(world, policy, options);
        if (world.rank() == 0) result = check;
      });
    } catch (const CommError& error) {
      result.problem = text(policy.name(), " on ", workers, " ranks: ", error.what());
    }
    if (!result) break;
  }
  return result;
}

}  // namespace dlpar::detail
