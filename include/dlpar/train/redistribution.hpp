// Where the placement changes, activations move. Seen as a matrix of samples by features, they
// are held in one of three ways, and each move's backward pass is its adjoint:
//
//                              forward                   backward
//   by samples  -> whole       all-gather                reduce-scatter
//   by features -> whole       all-gather                reduce-scatter
//   by samples <-> by features all-gather, keep a part   the same, the other way
#pragma once

#include <cstdint>

#include <dlpar/comm/any_communicator.hpp>
#include <dlpar/nn/stage.hpp>

namespace dlpar::detail {

/// Of `whole` activations every worker has all, but only a term of their gradient.
enum class Spread : std::uint8_t { by_samples, by_features, whole };

/// A rank beyond the workers gets nothing.
constexpr Range share_of(Index count, int rank, int workers) {
  return rank < workers ? Partition{count, workers}[rank] : Range{count, count};
}

/// The block of the activations that one worker holds.
struct Share {
  Spread spread = Spread::by_samples;
  Index features = 0;
  int rank = 0;
  int workers = 1;

  Range samples(Index batch) const {
    return spread == Spread::by_samples ? share_of(batch, rank, workers) : Range{0, batch};
  }
  Range columns() const {
    return spread == Spread::by_features ? Partition{features, workers}[rank] : Range{0, features};
  }
  Index size(Index batch) const { return samples(batch).size() * columns().size(); }

  /// The blocks of all workers, one after another.
  Partition blocks(Index batch) const {
    return spread == Spread::by_samples ? Partition{batch, workers, features}
                                        : Partition{features, workers, batch};
  }

  Share of_rank(int other) const { return {spread, features, other, workers}; }
};

template <Backend B>
class Redistribution final : public Stage<B> {
 public:
  /// `from` is not whole.
  Redistribution(B& backend, Group& group, const AnyCommunicator& communicator, const Share& from,
                 const Share& to)
      : backend_(backend), group_(group), communicator_(communicator), from_(from), to_(to) {}

  Needs prepare(const Workload& workload) override {
    batch_ = workload.batch;
    const Index scratch = gathers_in_place() ? 0 : batch_ * from_.features;
    return {.forward_scratch = scratch,
            .backward_scratch = scratch,
            .reads_input = false,
            .reads_output = false};
  }

  void forward(const Pass<B>& pass) override {
    if (gathers_in_place()) return gather(from_, pass.input, pass.output);
    move(from_, pass.input, to_, pass.output, pass.scratch);
  }

  void backward(const Pass<B>& pass) override {
    if (to_.spread != Spread::whole) {
      return move(to_, pass.output_gradient, from_, pass.input_gradient, pass.scratch);
    }
    const Values<B> terms = gathers_in_place() ? pass.output_gradient : pass.scratch;
    for (int rank = 0; rank < group_.size() && !gathers_in_place(); ++rank) {
      copy_overlap(to_, pass.output_gradient, from_.of_rank(rank),
                   block(from_.of_rank(rank), terms));
    }
    communicator_.sum_scatter(group_, terms, from_.blocks(batch_));
    copy_overlap(from_, block(from_, terms), from_, pass.input_gradient);
  }

 private:
  /// Blocks of samples, one after another, are already the whole matrix.
  bool gathers_in_place() const {
    return from_.spread == Spread::by_samples && to_.spread == Spread::whole;
  }

  Values<B> block(const Share& share, Values<B> all) const {
    const Range range = share.blocks(batch_)[share.rank];
    return all.subspan(range.begin, range.size());
  }

  void gather(const Share& share, ConstValues<B> own, Values<B> all) {
    copy_overlap(share, own, share, block(share, all));
    communicator_.gather(group_, all, share.blocks(batch_));
  }

  void move(const Share& source, ConstValues<B> from, const Share& target, Values<B> to,
            Values<B> all) {
    gather(source, from, all);
    for (int rank = 0; rank < group_.size(); ++rank) {
      copy_overlap(source.of_rank(rank), block(source.of_rank(rank), all), target, to);
    }
  }

  void copy_overlap(const Share& source, ConstValues<B> from, const Share& target, Values<B> to) {
    const Range rows = overlap(source.samples(batch_), target.samples(batch_));
    const Range columns = overlap(source.columns(), target.columns());
    if (rows.empty() || columns.empty()) return;
    const auto corner = [&](const Share& share) {
      return (rows.begin - share.samples(batch_).begin) * share.columns().size() + columns.begin -
             share.columns().begin;
    };
    backend_.copy_rows(rows.size(), columns.size(), from.subspan(corner(source)),
                       source.columns().size(), to.subspan(corner(target)),
                       target.columns().size());
  }

  B& backend_;
  Group& group_;
  AnyCommunicator communicator_;
  Share from_;
  Share to_;
  Index batch_ = 0;
};

}  // namespace dlpar::detail
