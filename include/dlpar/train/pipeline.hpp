// The one training loop.
//
//   for each round:        forward to the handover
//     for each turn:         forward to the loss, and backward to the handover
//                          backward to the start
//
// Without a handover there is one turn, through all stages. Each parameter is updated as soon as
// its gradient is final.
#pragma once

#include <algorithm>
#include <array>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include <dlpar/train/chain.hpp>
#include <dlpar/train/checks/memory_checks.hpp>
#include <dlpar/train/updater.hpp>

namespace dlpar::detail {

enum class Purpose : std::uint8_t { train, evaluate, predict };

/// This worker's part of the network's outputs in one turn.
template <Backend B>
struct Outputs {
  std::span<const Index> places;  ///< Of the samples in the step's batch, on the host.
  Range elements;                 ///< Of each sample.
  bool split = false;             ///< Its partners have the other elements of the same samples.
  ConstValues<B> values;
  Values<B> gradient;  ///< To write, unless it is empty.
};

template <Backend B>
class Pipeline {
 public:
  struct Job {
    Purpose purpose = Purpose::train;
    Index batch = 0;
    Random random{};
    /// Writes this worker's samples of a round.
    FunctionRef<void(const Round&, Values<B>)> load;
    FunctionRef<void(const Outputs<B>&)> use;
    double lr_factor = 1;
  };

  Pipeline(Worker<B>& worker, Lowered<B> lowered)
      : worker_(worker),
        chain_(std::move(lowered)),
        each_step_(worker, worker.peers.world,
                   [&](const Holding& held) { return !is_updated_each_turn(held); }),
        each_turn_(worker, worker.peers.team.main,
                   [&](const Holding& held) { return is_updated_each_turn(held); }) {
    constexpr std::size_t for_the_handover = 2;
    if (worker.peers.courier)
      worker.peers.courier->reserve(each_step_.buckets() + each_turn_.buckets() + for_the_handover);
  }

  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;

  /// After a failure, the courier may still be working in the arena.
  ~Pipeline() { worker_.peers.courier.reset(); }

  /// Whether the loss sees samples that this worker has not loaded.
  bool loss_sees_partners() const {
    return chain_.handover() || chain_.before_loss() < chain_.size();
  }
  std::optional<double> gradient_norm() const { return each_step_.gradient_norm(); }

  Index arena_size() const { return arena_.size(); }

  /// Of the layers that a variable batch updates in every turn.
  Index updates_in_turns() const { return each_turn_.updates(); }
  void resume(Index steps, Index updates_in_turns) {
    each_step_.resume(steps);
    each_turn_.resume(std::max(steps, updates_in_turns));
    worker_.peers.everyone.exchange->resume(steps);
  }

  /// Calls `visit` with the places in a batch of the samples that this worker loads.
  void for_each_own_run(Index batch, FunctionRef<void(Range)> visit) const {
    for (Index round = 0; round < rounds(batch) && worker_.peers.grid.works(); ++round)
      visit(Round{Partition{batch, rounds(batch)}[round], worker_.peers.grid}.own());
  }

  /// Collective: throws on every worker if the buffers for such a batch would not fit.
  void require_room(const char* operation, Purpose purpose, Index batch) {
    Index& largest = largest_that_fit_[static_cast<int>(purpose)];
    if (batch <= largest || worker_.peers.streams.main != nullptr) return;
    const auto growth = [&](Index samples, Index micro_batches) {
      request_memory({.purpose = purpose, .batch = samples, .load = {}, .use = {}},
                     std::min(micro_batches, samples));
      return static_cast<double>(std::max<Index>(arena_.lay_out() - arena_.size(), 0)) *
             sizeof(typename B::Scalar);
    };
    require_room_for_batch(worker_.peers.world, operation, batch,
                           worker_.options.gradients.micro_batches, growth);
    largest = batch;
  }

  void run(const Job& job) {
    if (planned_ != std::pair(job.purpose, job.batch)) plan_memory(job);
    worker_.backend().begin_batch();
    const bool training = job.purpose == Purpose::train;
    if (training) each_step_.begin(job.lr_factor);
    // A rank that is in another call shows here. Later waits may be on other threads or groups.
    Group& world = worker_.peers.world;
    if (training && worker_.peers.traits().in_lockstep)
      trace().record(Lane::main, Activity::communication, "wait for all workers", "", [&] {
        world.collective({.operation = "training step"}, [&] { world.meet(); });
      });
    for (Index round = 0; round < rounds(job.batch) && worker_.peers.grid.works(); ++round)
      run_round(job, round);
    if (!training) return;
    if (!worker_.peers.grid.works()) each_step_.serve();
    each_step_.finish();
    Replication& all = worker_.peers.everyone;
    if (all.replicas.empty()) return;
    trace().record(Lane::main, Activity::communication, "end of step", "", [&] {
      all.exchange->end_step({all.channel.main, worker_.main, job.lr_factor}, all.replicas);
    });
  }

 private:
  using Places = typename Chain<B>::Places;
  struct PlaceArray {
    GrowingArray<B, Index> memory;
    std::vector<Index> fed;  ///< What that holds.
  };

  bool is_updated_each_turn(const Holding& held) const {
    return held.split && worker_.arrangement.variable_batch;
  }

  static Mode mode_of(const Job& job) {
    return job.purpose == Purpose::train ? Mode::training : Mode::inference;
  }
  Index rounds(Index batch) const {
    return std::min(worker_.options.gradients.micro_batches, batch);
  }
  Range before_turns() const { return {0, chain_.handover().value_or(0)}; }
  Range in_turns(const Job& job) const {
    return {before_turns().end,
            job.purpose == Purpose::predict ? chain_.size() : chain_.before_loss()};
  }

  void prepare_round(const Job& job, Range samples) {
    const bool takes_turns = job.purpose == Purpose::train && chain_.handover();
    worker_.round = {samples, worker_.peers.grid,
                     takes_turns ? worker_.arrangement.scheme : Scheme::all_at_once};
    chain_.prepare_input(worker_.round.of_partners().size());
    const Range all = worker_.round.samples;
    const Range held = worker_.round.of_partners();
    chain_.prepare(before_turns(), mode_of(job), {held.begin - all.begin, held.end - all.begin},
                   all.size());
  }

  void prepare_turn(const Job& job, Index turn) {
    worker_.turn = turn;
    const Round& round = worker_.round;
    const Index first = round.count_in_turn(turn, {0, round.grid.partners().begin});
    chain_.prepare(in_turns(job), mode_of(job),
                   {first, first + round.count_in_turn(turn, round.grid.partners())},
                   round.count_in_turn(turn, {0, round.grid.workers}));
  }

  void run_round(const Job& job, Index number) {
    prepare_round(job, Partition{job.batch, rounds(job.batch)}[number]);
    const Round& round = worker_.round;
    const Term term{number == 0, number + 1 == rounds(job.batch)};
    trace().record(Lane::main, Activity::input, "read samples", "",
                   [&] { job.load(round, chain_.activation(0)); });
    const Places places =
        list_places(round_places_, [&](Index rank) { return round.of_worker(rank); });
    forward(job, before_turns(), places);
    for (Index turn = 0; turn < round.turns(); ++turn) {
      run_turn(job, turn, {term.first && turn == 0, term.last && turn + 1 == round.turns()});
    }
    if (job.purpose == Purpose::train) backward(job, before_turns(), places, term);
  }

  void run_turn(const Job& job, Index turn, Term term) {
    prepare_turn(job, turn);
    const Round& round = worker_.round;
    const Places places =
        list_places(turn_places_, [&](Index rank) { return round.in_turn(turn, rank); });
    forward(job, in_turns(job), places);
    trace().record(Lane::main, Activity::compute, "loss", "",
                   [&] { job.use(outputs_after(in_turns(job).end)); });
    if (job.purpose != Purpose::train) return;

    if (const std::optional<VariableBatch>& variable = worker_.arrangement.variable_batch) {
      // The loss is a mean over the step's batch; this makes it one over the turn.
      const double share = static_cast<double>(round.count_in_turn(turn, {0, round.grid.workers})) /
                           static_cast<double>(job.batch);
      each_turn_.begin(job.lr_factor * variable->lr_factor.value_or(share), 1 / share,
                       variable->decay_factor);
    }
    backward(job, in_turns(job), places, term);
    each_turn_.finish();
  }

  Trace& trace() { return worker_.peers.trace; }

  void run_stage(Index i, std::string_view direction, FunctionRef<void()> pass) {
    const LoweredStage<B>& stage = chain_.stage(i);
    trace().record(Lane::main, stage.communicates ? Activity::communication : Activity::compute,
                   stage.name, direction, pass);
  }

  void forward(const Job& job, Range stages, Places places) {
    for (Index i = stages.begin; i < stages.end; ++i)
      run_stage(i, "forward", [&] { chain_.forward(i, places, job.random); });
  }

  void backward(const Job& job, Range stages, Places places, Term term) {
    for (Index i = stages.end - 1; i >= stages.begin; --i) {
      if (!chain_.runs_backward(i)) continue;
      each_step_.open(chain_.layer(i), term);
      each_turn_.open(chain_.layer(i), {});
      run_stage(i, "backward", [&] { chain_.backward(worker_.backend(), i, places, job.random); });
      each_step_.close(chain_.layer(i), term);
      each_turn_.close(chain_.layer(i), {});
    }
    if (!term.last) each_step_.free_sharded_gradients();
  }

  /// Of the samples that the partners bring, in `array` and in `host_places_`.
  Places list_places(PlaceArray& array, FunctionRef<Range(Index rank)> brought_by) {
    const Range partners = worker_.peers.grid.partners();
    host_places_.clear();
    for (Index rank = partners.begin; rank < partners.end; ++rank) {
      const Range brought = brought_by(rank);
      for (Index place = brought.begin; place < brought.end; ++place) host_places_.push_back(place);
    }
    const auto places = array.memory.at_least(worker_.backend(), std::ssize(host_places_));
    if (array.fed == host_places_) return places;
    array.fed.clear();
    worker_.backend().feed(places, [&](std::span<Index> host) {
      std::copy(host_places_.begin(), host_places_.end(), host.begin());
    });
    array.fed = host_places_;
    return places;
  }

  Outputs<B> outputs_after(Index stages) const {
    const Share& share = chain_.share(stages);
    const Range own = share.samples(std::ssize(host_places_));
    const bool split = share.spread == Spread::by_channels;
    Range elements{0, share.sample.elements()};
    if (split) elements = share.channels();
    const std::span<const Index> places = host_places_;
    return {places.subspan(own.begin, own.size()), elements, split, chain_.activation(stages),
            chain_.gradient(stages)};
  }

  void plan_memory(const Job& job) {
    request_memory(job, rounds(job.batch));
    arena_.place(worker_.backend());
    if (job.purpose == Purpose::train) {
      each_step_.distribute_memory();
      each_turn_.distribute_memory();
    }
    planned_ = {job.purpose, job.batch};
  }

  void request_memory(const Job& job, Index parts) {
    planned_.reset();  // The buffers are invalid until they are placed.
    chain_.forget_needs();
    Index most_turns = 1;
    for (Index round = 0; round < parts && worker_.peers.grid.works(); ++round) {
      prepare_round(job, Partition{job.batch, parts}[round]);
      for (Index turn = 0; turn < worker_.round.turns(); ++turn) prepare_turn(job, turn);
      most_turns = std::max(most_turns, worker_.round.turns());
    }
    arena_.clear();
    chain_.request_memory(arena_, mode_of(job));
    if (job.purpose == Purpose::train)
      request_gradients(parts > 1 && worker_.peers.grid.works(), most_turns > 1);
  }

  void request_gradients(bool several_rounds, bool several_turns) {
    const auto backward_at = [&](Index layer) {
      return chain_.backward_at(chain_.stage_of(layer));
    };
    const auto repeats = [&](Index layer) {
      return several_rounds || (several_turns && chain_.stage_of(layer) >= before_turns().end);
    };
    each_step_.request_memory(arena_, {backward_at, repeats, {-1, chain_.backward_at(0) + 1}});
    each_turn_.request_memory(arena_,
                              {backward_at,
                               [](Index /*layer*/) { return false; },
                               {before_turns().end, chain_.backward_at(before_turns().end) + 1}});
  }

  Worker<B>& worker_;
  Chain<B> chain_;
  Updater<B> each_step_;
  Updater<B> each_turn_;
  Arena<B> arena_;
  std::optional<std::pair<Purpose, Index>> planned_;
  std::array<Index, 3> largest_that_fit_{};  // for each purpose
  PlaceArray round_places_;
  PlaceArray turn_places_;
  std::vector<Index> host_places_;
};

}  // namespace dlpar::detail
