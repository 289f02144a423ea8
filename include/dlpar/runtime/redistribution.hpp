// Where the placement changes, activations move. Each move's backward pass is its adjoint:
//
//                       forward           backward
//   a part -> whole     all-gather        reduce-scatter
//   terms  -> a part    reduce-scatter    all-gather
//   a part -> another   all-to-all        all-to-all
//   whole  -> a part    keep it           put it among zeros
#pragma once

#include <dlpar/comm/collectives/any_communicator.hpp>
#include <dlpar/graph/stage.hpp>
#include <dlpar/plan/shard.hpp>

namespace dlpar::detail {

template <Backend B>
class Redistribution final : public Stage<B> {
 public:
  Redistribution(B& backend, Group& partners, const AnyCommunicator& communicator,
                 const Share& from, const Share& to)
      : backend_(backend), group_(partners), communicator_(communicator), from_(from), to_(to) {}

  Needs prepare(const Workload& workload) override {
    batch_ = workload.batch;
    Index scratch = batch_ * from_.sample.elements();
    if (from_.is_part() && to_.is_part()) scratch = block(from_).size() + block(to_).size();
    if (from_.spread == Spread::whole || works_in_place()) scratch = 0;
    return {.forward_scratch = scratch,
            .backward_scratch = scratch,
            .reads_input = false,
            .reads_output = false};
  }

  void forward(const Pass<B>& pass) override {
    if (to_.spread == Spread::whole) return gather(from_, pass.input, pass.output, pass.scratch);
    if (from_.spread == Spread::terms) return reduce(to_, pass.input, pass.output, pass.scratch);
    if (from_.spread == Spread::whole)
      return copy(block(from_), pass.input, block(to_), pass.output);
    trade(from_, pass.input, to_, pass.output, pass.scratch);
  }

  void backward(const Pass<B>& pass) override {
    const Values<B> given = pass.output_gradient;
    const Values<B> result = pass.input_gradient;
    if (to_.spread == Spread::whole)
      return reduce(from_, given, result, works_in_place() ? given : pass.scratch);
    if (from_.spread == Spread::terms) return gather(to_, given, result, pass.scratch);
    if (from_.is_part()) return trade(to_, given, from_, result, pass.scratch);
    zero(backend_, result);
    copy(block(to_), given, block(from_), result);
  }

 private:
  /// Blocks of samples, one after another, are already the whole matrix.
  bool works_in_place() const {
    return from_.spread == Spread::by_samples && to_.spread == Spread::whole;
  }

  Block block(const Share& share) const { return share.block(batch_); }
  Block whole() const { return block(from_.as(Spread::whole)); }

  Values<B> part(const Share& share, Values<B> parts) const {
    const Range range = share.parts(batch_)[share.member];
    return parts.subspan(range.begin, range.size());
  }

  void gather(const Share& own, ConstValues<B> from, Values<B> to, Values<B> scratch) {
    const Values<B> parts = works_in_place() ? to : scratch;
    copy(block(own), from, block(own), part(own, parts));
    communicator_.gather(group_, parts, own.parts(batch_));
    for (int i = 0; i < group_.size() && !works_in_place(); ++i)
      copy(block(own.of(i)), part(own.of(i), parts), whole(), to);
  }

  void reduce(const Share& own, ConstValues<B> from, Values<B> to, Values<B> parts) {
    for (int i = 0; i < group_.size() && !works_in_place(); ++i)
      copy(whole(), from, block(own.of(i)), part(own.of(i), parts));
    communicator_.sum_scatter(group_, parts, own.parts(batch_));
    copy(block(own), part(own, parts), block(own), to);
  }

  /// Every piece has one sender and one receiver, so a policy would have nothing to decide.
  void trade(const Share& source, ConstValues<B> from, const Share& target, Values<B> to,
             Values<B> scratch) {
    const auto room_for = [&](const Block& piece) {
      return std::exchange(scratch, scratch.subspan(piece.size())).first(piece.size());
    };
    group_.collective({.operation = "all_to_all"}, [&] {
      for (int i = 1; i < group_.size(); ++i) {
        const Block piece = block(source) & block(target.of(group_.neighbour(i)));
        const Values<B> packed = room_for(piece);
        copy(block(source), from, piece, packed);
        group_.send(group_.neighbour(i), Buffer::of(packed));
      }
      copy(block(source), from, block(target), to);
      for (int i = 1; i < group_.size(); ++i) {
        const Block piece = block(source.of(group_.neighbour(-i))) & block(target);
        const Values<B> packed = room_for(piece);
        group_.receive(group_.neighbour(-i), Buffer::of(packed));
        copy(piece, packed, block(target), to);
      }
    });
  }

  /// What the two blocks have in common.
  [[gnu::noinline]] void copy(const Block& source, ConstValues<B> from, const Block& target,
                              Values<B> to) {
    const Block common = source & target;
    if (common.size() == 0) return;
    const auto corner = [&](const Block& in) {
      return (common.rows.begin - in.rows.begin) * in.columns.size() + common.columns.begin -
             in.columns.begin;
    };
    backend_.copy_rows(common.rows.size(), common.columns.size(), from.subspan(corner(source)),
                       source.columns.size(), to.subspan(corner(target)), target.columns.size());
  }

  B& backend_;
  Group& group_;
  AnyCommunicator communicator_;
  Share from_;
  Share to_;
  Index batch_ = 0;
};

}  // namespace dlpar::detail
