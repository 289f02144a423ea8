// Brings the samples of a round to the split layers in turns: Krizhevsky's schemes (b) and (c).
//
// A turn is an all-gather of whatever each partner brings to it, and its backward pass the matching
// reduce-scatter. With overlap, the next turn's samples and the last turn's gradient travel on the
// second thread while this turn is computed.
#pragma once

#include <vector>

#include <dlpar/runtime/background.hpp>
#include <dlpar/train/worker.hpp>

namespace dlpar::detail {

/// It runs once in every turn. Its input, and its input's gradient, are those of the whole round.
template <Backend B>
class Handover final : public Stage<B> {
 public:
  Handover(Worker<B>& worker, Index sample_size)
      : worker_(worker),
        round_(worker.round),
        width_(sample_size),
        starts_(worker.peers.grid.group_size + 1),
        fetching_(worker.peers),
        returning_(worker.peers) {}

  Needs prepare(const Workload& workload) override {
    const bool training = workload.mode == Mode::training;
    return {.saved = training ? 2 * largest_turn() + round_.own().size() * width_ : largest_turn(),
            .reads_output = false};
  }

  void forward(const Pass<B>& pass) override {
    if (worker_.turn == 0) {
      own_ = pass.input;
      memory_ = pass.saved;
      start_fetching(0);
    }
    fetching_.wait();
    worker_.main.copy(pass.output, arriving());
    if (!is_last_turn()) start_fetching(worker_.turn + 1);
  }

  void backward(const Pass<B>& pass) override {
    returning_.wait();
    worker_.main.copy(leaving().first(pass.output_gradient.size()), pass.output_gradient);
    start_returning(worker_.turn);
    if (!is_last_turn()) return;
    returning_.wait();
    worker_.main.copy(pass.input_gradient, own_gradient());
  }

 private:
  bool is_last_turn() const { return worker_.turn + 1 == round_.turns(); }
  Index largest_turn() const { return round_.count_in_turn(0, round_.grid.partners()) * width_; }

  Values<B> arriving() const { return memory_.first(largest_turn()); }
  Values<B> leaving() const { return memory_.subspan(largest_turn(), largest_turn()); }
  Values<B> own_gradient() const { return memory_.subspan(2 * largest_turn()); }

  void start_fetching(Index turn) {
    if (!worker_.peers.courier) return fetch(turn, Lane::main);
    fetching_.start(
        [this, turn] { in_background("fetch a turn", [&] { fetch(turn, Lane::background); }); });
  }

  void start_returning(Index turn) {
    if (!worker_.peers.courier) return give_back(turn, Lane::main);
    returning_.start([this, turn] {
      in_background("give a turn back", [&] { give_back(turn, Lane::background); });
    });
  }

  void in_background(std::string_view name, FunctionRef<void()> transfer) {
    worker_.peers.trace.record(Lane::background, Activity::communication, name, "", transfer);
  }

  Blocks blocks_of(Index turn) {
    const Range partners = round_.grid.partners();
    for (Index i = 0; i < partners.size(); ++i) {
      starts_[i + 1] = starts_[i] + round_.in_turn(turn, partners.begin + i).size() * width_;
    }
    return Blocks(starts_);
  }

  /// Where this worker's samples of a turn lie among its own.
  Index own_offset(Index turn) const {
    return (round_.in_turn(turn, round_.grid.rank).begin - round_.own().begin) * width_;
  }

  void fetch(Index turn, Lane lane) {
    const Blocks blocks = blocks_of(turn);
    const Range own = blocks[round_.grid.member()];
    worker_.on(lane).copy(arriving().subspan(own.begin, own.size()),
                          own_.subspan(own_offset(turn)));
    worker_.peers.communicator.gather(worker_.peers.partners.on(lane),
                                      arriving().first(blocks.elements()), blocks);
  }

  void give_back(Index turn, Lane lane) {
    const Blocks blocks = blocks_of(turn);
    const Range own = blocks[round_.grid.member()];
    worker_.peers.communicator.sum_scatter(worker_.peers.partners.on(lane),
                                           leaving().first(blocks.elements()), blocks);
    worker_.on(lane).copy(own_gradient().subspan(own_offset(turn), own.size()),
                          leaving().subspan(own.begin));
  }

  Worker<B>& worker_;
  const Round& round_;
  Index width_;
  std::vector<Index> starts_;  // only for the thread that transfers
  ConstValues<B> own_;
  Values<B> memory_;
  Errand fetching_;
  Errand returning_;
};

}  // namespace dlpar::detail
