// Carries out the instructions that move a value within the tensor group.
#pragma once

#include <utility>
#include <vector>

#include <dlpar/plan/move.hpp>
#include <dlpar/runtime/arena.hpp>
#include <dlpar/runtime/lanes.hpp>

namespace dlpar::detail {

class Redistribution {
 public:
  Redistribution(const ShardedGraph& graph, const Lanes& lanes, const Instruction& instruction,
                 const Arena& arena)
      : move_(graph, graph.nodes[instruction.subject], instruction.is_backward),
        backend_(lanes.backend(instruction.lane)),
        group_(lanes.group(Axis::tensor, instruction.lane)),
        communicator_(graph.strategy.communicator),
        batch_(instruction.workload.batch),
        from_(arena.find(instruction, Role::input)),
        to_(arena.find(instruction, Role::output)),
        scratch_(arena.find(instruction, Role::scratch)) {}

  void run() {
    const Operation operation = move_.operation();
    if (operation == Operation::all_gather) return gather();
    if (operation == Operation::reduce_scatter) return reduce();
    if (operation == Operation::all_to_all) return trade();
    if (operation == Operation::pad) backend_.zero(to_);
    copy(region(move_.from), from_, region(move_.to), to_);
  }

  /// Of a hand-over, whose near end has the whole micro-batch. `starts` is room to work in.
  void run_pass(const MicroBatch& samples, Index pass, std::vector<Index>& starts) {
    const Index width = move_.from.sample.elements();
    const Range members = samples.mesh.tensor_group();
    starts.assign(1, 0);
    for (Index rank = members.begin; rank < members.end; ++rank)
      starts.push_back(starts.back() + samples.in_pass(pass, rank).size() * width);
    const Blocks blocks(starts);
    const Range far = blocks[group_.rank()];
    const Index first =
        (samples.in_pass(pass, samples.mesh.rank).begin - samples.own().begin) * width;
    const Range near{first, first + far.size()};
    if (move_.is_backward) {
      communicator_.execute(group_, ReduceScatter{from_, blocks, backend_.sum()});
      backend_.copy(to_[near], from_[far]);
    } else {
      backend_.copy(to_[far], from_[near]);
      communicator_.execute(group_, AllGather{to_, blocks});
    }
  }

 private:
  Region region(const Shard& shard) const { return shard.region(batch_); }
  Buffer part(const Shard& shard, const Buffer& parts) const {
    return parts[shard.parts(batch_)[shard.member]];
  }

  void gather() {
    const Shard& own = move_.from;
    const Buffer& parts = move_.works_in_place() ? to_ : scratch_;
    copy(region(own), from_, region(own), part(own, parts));
    communicator_.execute(group_, AllGather{parts, own.parts(batch_)});
    for (int i = 0; i < group_.size() && !move_.works_in_place(); ++i)
      copy(region(own.of(i)), part(own.of(i), parts), region(move_.to), to_);
  }

  void reduce() {
    const Shard& own = move_.to;
    const Buffer& parts = move_.works_in_place() ? from_ : scratch_;
    for (int i = 0; i < group_.size() && !move_.works_in_place(); ++i)
      copy(region(move_.from), from_, region(own.of(i)), part(own.of(i), parts));
    communicator_.execute(group_, ReduceScatter{parts, own.parts(batch_), backend_.sum()});
    copy(region(own), part(own, parts), region(own), to_);
  }

  /// Every piece has one sender and one receiver, so a policy would have nothing to decide.
  void trade() {
    const Region source = region(move_.from);
    const Region target = region(move_.to);
    Index used = 0;
    const auto room_for = [&](const Region& piece) {
      const Index begin = std::exchange(used, used + piece.size());
      return scratch_[{begin, used}];
    };
    group_.collective({.operation = "all_to_all"}, [&] {
      for (int i = 1; i < group_.size(); ++i) {
        const Region piece = source & region(move_.to.of(group_.neighbour(i)));
        const Buffer packed = room_for(piece);
        copy(source, from_, piece, packed);
        group_.send(group_.neighbour(i), packed);
      }
      copy(source, from_, target, to_);
      for (int i = 1; i < group_.size(); ++i) {
        const Region piece = region(move_.from.of(group_.neighbour(-i))) & target;
        const Buffer packed = room_for(piece);
        group_.receive(group_.neighbour(-i), packed);
        copy(piece, packed, target, to_);
      }
    });
  }

  /// What the two regions have in common.
  [[gnu::noinline]] void copy(const Region& source, const Buffer& from, const Region& target,
                              const Buffer& to) {
    const Region common = source & target;
    if (common.size() == 0) return;
    const auto from_corner = [&](const Region& in, const Buffer& values) {
      return values[{(common.rows.begin - in.rows.begin) * in.columns.size() +
                         common.columns.begin - in.columns.begin,
                     values.count}];
    };
    backend_.copy_rows(common.rows.size(), common.columns.size(), from_corner(source, from),
                       source.columns.size(), from_corner(target, to), target.columns.size());
  }

  Move move_;
  AnyBackend& backend_;
  Group& group_;
  const AnyCommunicator& communicator_;
  Index batch_;
  Buffer from_;
  Buffer to_;
  Buffer scratch_;
};

}  // namespace dlpar::detail
