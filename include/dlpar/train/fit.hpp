// One call of `fit`: the epochs, and what happens between steps.
#pragma once

#include <array>
#include <chrono>
#include <optional>
#include <span>
#include <vector>

#include <dlpar/comm/agreement.hpp>
#include <dlpar/data/shuffle.hpp>
#include <dlpar/runtime/worker.hpp>
#include <dlpar/train/callbacks/callback.hpp>
#include <dlpar/train/fit_request.hpp>
#include <dlpar/train/save_timer.hpp>

namespace dlpar::detail {

class Fit {
 public:
  /// It borrows all of these.
  Fit(Worker& worker, Bookmark& bookmark, const AnyDataset& data, const FitRequest& request,
      std::span<const Listener> listeners)
      : worker_(worker),
        world_(worker.world()),
        in_lockstep_(worker.strategy().sync.in_lockstep),
        bookmark_(bookmark),
        samples_(data.size()),
        batch_(request.batch()),
        ahead_(worker.read_ahead(data.inputs)),
        data_(data),
        request_(request),
        options_(request.options),
        description_(request.description),
        listeners_(listeners),
        timer_(options_.checkpoints.period) {
    bookmark.callback_states = [this] { return callback_states(); };
  }

  Fit(const Fit&) = delete;
  Fit& operator=(const Fit&) = delete;
  ~Fit() {
    bookmark_.callback_states = nullptr;
    for (const Listener& listener : listeners_) {
      if (listener.let_go != nullptr) listener.let_go(listener.callback);
    }
  }

  Progress run() {
    progress_ = {.rank = world_.rank(), .epochs = request_.epochs(), .steps = request_.steps()};
    progress_.input_shape = worker_.graph().input_shape();
    Continuation continuation;
    if (std::exchange(bookmark_.is_to_be_continued, false) && bookmark_.position)
      continuation = go_on_from(*bookmark_.position);
    progress_.last_step.has_accuracy = progress_.this_epoch.has_accuracy =
        worker_.loss().has_accuracy;
    progress_.earlier_steps = worker_.steps() - progress_.step;
    if (goes_on()) require_same_factor(request_.rate_at(progress_.step));
    if (!in_lockstep_) polls_requests_ = on_any_worker(options_.stop.has_value());
    order_.resize(options_.shuffle ? samples_ : 0);

    mark(progress_);
    world_.abort_on_failure([&] { notify(Moment::start); });
    if (progress_.reason == StopReason::callback) continuation.refuse_changes();
    heed_earlier_request();
    // Errors that all workers meet together are thrown outside, so that the job can go on.
    while (goes_on()) {
      world_.abort_on_failure([&] { take_step(); });
      if (!votes_.factors_agree) require_same_factor(progress_.lr_factor);
      refuse_divergence();
      world_.abort_on_failure([&] { notify(Moment::step); });
      if (!is_time_to_save()) continue;
      mark(of_all_workers());
      options_.checkpoints.save();
      saved_at_ = progress_.step;
      timer_.restart();
    }

    return mark(of_all_workers());
  }

 private:
  Index steps_per_epoch() const { return request_.steps_per_epoch; }
  Index step_in_epoch() const { return progress_.step % steps_per_epoch(); }
  bool is_requested() const { return options_.stop && options_.stop->is_made(); }
  bool goes_on() const {
    return progress_.reason == StopReason::finished && progress_.step != progress_.steps;
  }

  /// Collective. Machines may round a cosine differently, so `float` is near enough.
  void require_same_factor(double factor) const {
    Description own;
    own.add("the schedule's factor", exact_text(static_cast<float>(factor)));
    require_same(world_, "fit", own);
  }

  Continuation go_on_from(const FitPosition& saved) {
    Continuation continuation;
    fail_together<Error>(world_,
                         [&] { continuation = request_.continue_from(saved, worker_.seed()); });
    if (saved.description.is_known()) description_.first_weights = saved.description.first_weights;
    auto state = saved.callbacks.begin();
    for (const Listener& listener : listeners_) {
      if (listener.load != nullptr && state != saved.callbacks.end())
        listener.load(listener.callback, *state++);
    }
    const Progress& then = saved.progress;
    progress_.resumed = true;
    progress_.step = continuation.step;
    progress_.epoch = ceil_div(progress_.step, steps_per_epoch());
    progress_.samples = progress_.step / steps_per_epoch() * samples_ + step_in_epoch() * batch_;
    progress_.lr_factor = then.lr_factor;
    progress_.seconds = then.seconds;
    if (then.seconds == 0) {
      progress_.untimed_steps = progress_.step;
      progress_.untimed_samples = progress_.samples;
    }
    if (in_lockstep_ || world_.rank() == 0) {  // Else these are summed over the workers later.
      progress_.last_step = then.last_step;
      progress_.this_epoch = then.this_epoch;
    }
    return continuation;
  }

  std::vector<std::string> callback_states() const {
    std::vector<std::string> states;
    for (const Listener& listener : listeners_) {
      if (listener.save != nullptr) states.push_back(listener.save(listener.callback));
    }
    return states;
  }

  /// An earlier `fit` may have been cut short, and a save of ours would then outlive its resuming.
  void heed_earlier_request() {
    if (on_any_worker(is_requested()) && goes_on()) progress_.reason = StopReason::request;
  }

  void take_step() {
    const Index epoch_start = worker_.steps() - step_in_epoch();
    if (step_in_epoch() == 0) {
      ++progress_.epoch;
      progress_.this_epoch = {};
    }
    if (std::exchange(ordered_epoch_, progress_.epoch) != progress_.epoch)
      draw_permutation(order_, worker_.random(RandomUse::shuffling).fork(epoch_start));
    progress_.lr_factor = request_.rate_at(progress_.step);
    const Random augmentation = worker_.random(RandomUse::augmentation).fork(epoch_start);
    const Selection now{request_.batch_at(step_in_epoch()), order_, augmentation};
    const Selection next{request_.batch_at(step_in_epoch() + 1), order_, augmentation};

    const auto start = Clock::now();
    const Metrics own = worker_.step(now, ahead_.advance(now, next), data_, progress_.lr_factor);
    votes_ = {is_requested(), timer_.has_run_out(), progress_.lr_factor};
    progress_.last_step = in_lockstep_ ? worker_.sum_over_workers(own, votes_) : own;
    if (polls_requests_) votes_.stop = on_any_worker(votes_.stop);
    if (!in_lockstep_)
      votes_.save = options_.checkpoints.save && timer_.has_run_out_for_any(world_);
    if (votes_.stop && progress_.step + 1 < progress_.steps) progress_.reason = StopReason::request;
    progress_.this_epoch += progress_.last_step;
    progress_.samples += now.size();
    ++progress_.step;
    progress_.seconds += std::chrono::duration<double>(Clock::now() - start).count();
    if (bookmark_.position) bookmark_.position->progress = progress_;  // for a callback that saves
  }

  void refuse_divergence() const {
    if (is_finite(progress_.last_step.total_loss)) return;
    // Then the weights that gave this loss are those in the checkpoint.
    const bool just_saved = saved_at_ == progress_.step - 1 && options_.checkpoints.rescue;
    const auto refuse = [&] {
      throw DivergenceError(
          text("the loss is not finite at step ", progress_.step,
               "; try a smaller learning rate, and look for NaN or huge values in the data",
               just_saved ? options_.checkpoints.rescue() : ""));
    };
    in_lockstep_ ? refuse() : world_.abort_on_failure(refuse);
  }

  void notify(Moment moment) {
    bool answered = false;
    bool stops = false;
    const auto tell = [&](const Listener& listener, Moment what) {
      const std::optional<Control> answer = listener.hear(listener.callback, what, progress_);
      answered = answered || answer;
      stops = stops || answer == Control::stop;
    };
    for (const Listener& listener : listeners_) {
      if (listener.hear == nullptr) continue;
      tell(listener, moment);
      if (moment == Moment::step && step_in_epoch() == 0) tell(listener, Moment::epoch);
    }
    if (answered && on_any_worker(stops)) progress_.reason = StopReason::callback;
  }

  bool on_any_worker(bool own) {
    std::array count{own ? 1 : 0};
    Butterfly::all_reduce(world_, count);
    return count[0] > 0;
  }

  bool is_time_to_save() const {
    const Index every =
        options_.checkpoints.every > 0 ? options_.checkpoints.every : steps_per_epoch();
    return options_.checkpoints.save &&
           (progress_.step % every == 0 || votes_.save || progress_.step == progress_.steps ||
            progress_.reason != StopReason::finished);
  }

  /// Collective.
  Progress of_all_workers() const {
    Progress all = progress_;
    if (in_lockstep_) return all;
    worker_.settle();
    all.last_step = worker_.sum_over_workers(all.last_step);
    all.this_epoch = worker_.sum_over_workers(all.this_epoch);
    return all;
  }

  const Progress& mark(const Progress& progress) {
    bookmark_.position = {samples_,         batch_,   steps_per_epoch(),
                          options_.shuffle, progress, callback_states(),
                          description_};
    return bookmark_.position->progress;
  }

  Worker& worker_;
  Group& world_;
  bool in_lockstep_;
  Bookmark& bookmark_;
  Index samples_;
  Index batch_;
  ReadAhead ahead_;
  const AnyDataset& data_;
  const FitRequest& request_;
  const FitOptions& options_;
  FitDescription description_;
  std::span<const Listener> listeners_;
  SaveTimer timer_;
  Votes votes_;
  Progress progress_;
  std::vector<Index> order_;
  Index ordered_epoch_ = 0;
  Index saved_at_ = -1;
  bool polls_requests_ = false;  // Workers in lockstep hear of them with the metrics.
};

}  // namespace dlpar::detail
