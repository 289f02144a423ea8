// Goes through a step in the order of the trainer's `Pipeline`, with a clock for a worker's main
// thread and one for the thread that communicates beside it.
#pragma once

#include <vector>

#include <dlpar/perf/memory.hpp>
#include <dlpar/perf/prediction.hpp>
#include <dlpar/perf/transfers.hpp>
#include <dlpar/perf/work.hpp>

namespace dlpar::detail {

class Rehearsal {
 public:
  static perf::Prediction of(const Assignment& assignment, const perf::Machine& machine) {
    Rehearsal step(assignment, machine);
    if (assignment.training) step.wait_for(step.transfers_.bookkeeping());
    for (Index round = 0; round < assignment.rounds; ++round) step.run_round(round);
    step.finish();
    step.result_.step_seconds = step.now_;
    step.result_.memory_bytes = MemoryCounter::bytes_of(assignment);
    return std::move(step.result_);
  }

 private:
  struct Priced {
    double seconds = 0;
    double flops = 0;
    double bytes = 0;
  };

  /// Gradients that go together, when those of its last task are complete.
  struct Parcel {
    Transfer push;
    Transfer pull;
    Priced update;
  };

  struct Stop {
    std::size_t row = 0;  ///< In the prediction's layers.
    Priced forward;
    Priced backward;
    Priced last_backward;
    Priced accumulation;
    Transfer there;
    Transfer back;
    std::optional<Parcel> parcel;
  };

  /// Of a gradient.
  struct Term {
    bool first = true;
    bool last = true;
  };

  Rehearsal(const Assignment& assignment, const perf::Machine& machine)
      : assignment_(assignment),
        machine_(machine),
        work_(assignment, machine.device),
        transfers_(assignment, machine),
        result_{assignment.job.workers, assignment.job.batch},
        reading_(price(work_.reading())),
        loss_(price(work_.loss())),
        labels_(transfers_.labels()),
        loss_sums_(transfers_.loss()) {
    for (const Task& task : assignment.tasks) add_stop(task);
    result_.layers.push_back({assignment.training ? "input and loss" : "input and output"});
    pack_parcels();
  }

  Priced price(const Work& work) const {
    return {seconds_of(work, machine_, assignment_.job.workers), work.flops,
            work.bytes + work.weight_bytes + work.inner_bytes};
  }

  void add_stop(const Task& task) {
    const Priced backward = price(work_.backward(task));
    stops_.push_back({result_.layers.size(), price(work_.forward(task)), backward,
                      task.streams() ? price(work_.backward_and_update(task)) : backward,
                      task.trained.empty() ? Priced{} : price(work_.accumulation(task)),
                      transfers_.forward(task), transfers_.backward(task), std::nullopt});
    if (task.layer != nullptr)
      result_.layers.push_back({text(task.layer->path, " (", task.layer->name, ')')});
  }

  /// By the rule of `GradientBucket::pack`.
  void pack_parcels() {
    std::vector<Index> sizes;
    Index owner = -1;
    const auto close = [&] {
      if (sizes.empty()) return;
      const Task& task = assignment_.tasks[owner];
      Parcel& parcel = stops_[owner].parcel.emplace(Parcel{});
      const double weights = std::accumulate(sizes.begin(), sizes.end(), 0.0);
      if (!task.streams()) parcel.update = price(work_.update(weights * assignment_.served(task)));
      if (task.replicas.count > 1) {
        parcel.push = transfers_.push(task, sizes);
        parcel.pull = transfers_.pull(task, sizes);
      }
      sizes.clear();
    };
    const Index enough = assignment_.job.communication.bucket_bytes / assignment_.job.scalar_bytes;
    for (Index i = std::ssize(stops_) - 1; i >= 0; --i) {
      const Task& task = assignment_.tasks[i];
      if (task.trained.empty()) continue;
      if (owner >= 0 && assignment_.tasks[owner].is_split != task.is_split) close();
      owner = i;
      sizes.insert(sizes.end(), task.trained.begin(), task.trained.end());
      if (task.replicas.count == 1 ||
          std::accumulate(sizes.begin(), sizes.end(), Index{}) >= enough)
        close();
    }
    close();
  }

  void run_round(Index round) {
    const Index first_in_turns = assignment_.handover.value_or(0);
    const Term term{round == 0, round + 1 == assignment_.rounds};
    turn_to(result_.layers.size() - 1);
    compute(reading_, row_->forward_seconds);
    if (assignment_.training) wait_for(labels_);
    for (Index i = 0; i < first_in_turns; ++i) forward(i, {});
    for (Index turn = 0; turn < assignment_.turns; ++turn)
      run_turn({turn == 0, turn + 1 == assignment_.turns}, term);
    for (Index i = first_in_turns - 1; i >= 0; --i) backward(i, {}, term);
  }

  void run_turn(Term turn, Term round) {
    const Index first = assignment_.handover.value_or(0);
    for (Index i = first; i < std::ssize(stops_); ++i) forward(i, turn);
    if (!assignment_.training) return;
    turn_to(result_.layers.size() - 1);
    compute(loss_, row_->forward_seconds);
    wait_for(loss_sums_);
    for (Index i = std::ssize(stops_) - 1; i >= first; --i)
      backward(i, turn, {round.first && turn.first, round.last && turn.last});
    if (assignment_.arrangement.variable_batch) finish();
  }

  void forward(Index i, Term turn) {
    const Stop& stop = stops_[i];
    turn_to(stop.row);
    if (i != assignment_.handover) {
      wait_for(stop.there);
    } else {
      if (turn.first) fetched_at_ = start(stop.there);
      now_ = std::max(now_, fetched_at_);
      if (!turn.last) fetched_at_ = start(stop.there);
    }
    compute(stop.forward, row_->forward_seconds);
  }

  void backward(Index i, Term turn, Term term) {
    const Task& task = assignment_.tasks[i];
    if (!task.runs_backward) return;
    const Stop& stop = stops_[i];
    turn_to(stop.row);
    if (task.is_split && assignment_.arrangement.variable_batch) term = {};
    compute(term.last ? stop.last_backward : stop.backward, row_->backward_seconds);
    if (!term.first) compute(stop.accumulation, row_->backward_seconds);
    if (i != assignment_.handover) {
      wait_for(stop.back);
    } else {
      now_ = std::max(now_, returned_at_);
      returned_at_ = start(stop.back);
      if (turn.last) now_ = returned_at_;
    }
    if (stop.parcel) send(*stop.parcel, term);
  }

  void send(const Parcel& parcel, Term term) {
    if (!term.last && assignment_.arrangement.sharding != Sharding::gradients) return;
    const double summed_at = start(parcel.push);
    if (!term.last) return;
    if (assignment_.overlaps && parcel.push.seconds > 0 && parcel.pull.seconds == 0) {
      postponed_.push_back({summed_at, &parcel, row_});
      return;
    }
    compute(parcel.update, row_->backward_seconds);
    start(parcel.pull);
  }

  void finish() {
    for (const Postponed& update : postponed_) {
      now_ = std::max(now_, update.summed_at);
      row_ = update.row;
      compute(update.parcel->update, row_->backward_seconds);
    }
    postponed_.clear();
    now_ = std::max(now_, link_free_at_);
  }

  void turn_to(std::size_t row) { row_ = &result_.layers[row]; }

  void compute(const Priced& work, double& account) {
    now_ += work.seconds;
    account += work.seconds;
    result_.compute_seconds += work.seconds;
    row_->flops += work.flops;
    row_->bytes += work.bytes;
  }

  /// Returns how long it takes, if it begins `at` that time.
  double use_link(const Transfer& transfer, double at) {
    double seconds = transfer.seconds;
    if (transfer.shaped_seconds > 0) {
      const perf::Link& link = machine_.between_nodes;
      saved_up_ = std::min(saved_up_ + std::max(at - idle_since_, 0.0),
                           link.burst_bytes / std::max(link.bytes_per_second, 1.0));
      const double spent = std::min(saved_up_, transfer.shaped_seconds);
      saved_up_ -= spent;
      seconds -= spent;
      idle_since_ = std::max(idle_since_, at) + seconds;
    }
    result_.communication_seconds += seconds;
    result_.sent_bytes += transfer.bytes;
    (row_ != nullptr ? *row_ : result_.layers.back()).communication_seconds += seconds;
    return seconds;
  }

  /// It delays whatever is on its way in the background.
  void wait_for(const Transfer& transfer) {
    const double seconds = use_link(transfer, now_);
    if (link_free_at_ > now_) link_free_at_ += seconds;
    now_ += seconds;
  }

  /// In the background, if there is overlap. Returns when it will have arrived.
  double start(const Transfer& transfer) {
    if (!assignment_.overlaps || transfer.seconds == 0) return wait_for(transfer), now_;
    const double at = std::max(link_free_at_, now_);
    return link_free_at_ = at + use_link(transfer, at);
  }

  struct Postponed {
    double summed_at;
    const Parcel* parcel;
    perf::LayerCost* row;
  };

  const Assignment& assignment_;
  const perf::Machine& machine_;
  WorkCounter work_;
  TransferCounter transfers_;
  perf::Prediction result_;
  Priced reading_;
  Priced loss_;
  Transfer labels_;
  Transfer loss_sums_;
  std::vector<Stop> stops_;  // one for each task
  std::vector<Postponed> postponed_;
  perf::LayerCost* row_ = nullptr;  // that is charged
  double now_ = 0;
  double link_free_at_ = 0;
  double idle_since_ = 0;
  double saved_up_ = 0;  // seconds of sending, for a burst
  double fetched_at_ = 0;
  double returned_at_ = 0;
};

}  // namespace dlpar::detail
