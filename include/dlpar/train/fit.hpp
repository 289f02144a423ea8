// One call of `fit`: the epochs, what happens between steps, and going on from a checkpoint.
#pragma once

#include <array>
#include <chrono>
#include <cmath>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include <dlpar/comm/agreement.hpp>
#include <dlpar/data/shuffle.hpp>
#include <dlpar/optim/schedules.hpp>
#include <dlpar/train/callback.hpp>
#include <dlpar/train/engine.hpp>
#include <dlpar/train/stop_request.hpp>

namespace dlpar {

/// `io::checkpoints` makes one. Its calls are for the library.
struct Checkpointing {
  /// Collective, like `save`. Before it changes anything, it shows what it has found.
  std::function<void(detail::CheckPosition)> load = {};
  std::function<void()> save = {};
  /// Brings back, under another name, what the last save has replaced. Returns words on that.
  std::function<std::string()> rescue = {};
  Index every = 0;  ///< Steps between saves, or 0 for every epoch. The last step is saved too.
};

struct FitOptions {
  Index epochs = 1;
  Index batch = 128;  ///< Of all workers together. The last of an epoch may be short.
  bool shuffle = true;
  RateSchedule schedule = ConstantRate{};
  Checkpointing checkpoints = {};
  std::optional<StopRequest> stop = std::nullopt;
};

namespace detail {

inline double checked_factor(double factor) {
  if (std::isfinite(factor) && factor >= 0) return factor;
  throw Error(text("the factor on the learning rate is ", factor));
}

template <Backend B, class Target>
class Fit {
  using T = typename B::Scalar;
  using ReadTarget = typename Engine<B, Target>::ReadTarget;

 public:
  /// It borrows all of these.
  Fit(Engine<B, Target>& engine, Bookmark& bookmark, const Source<T>& source, ReadTarget targets,
      const FitOptions& options, std::span<const Listener> listeners)
      : engine_(engine),
        world_(engine.worker().peers.world),
        in_lockstep_(engine.worker().peers.traits().in_lockstep),
        bookmark_(bookmark),
        samples_(source.size),
        batch_(std::min(options.batch, samples_)),
        ahead_(engine.read_ahead(source)),
        targets_(targets),
        options_(options),
        listeners_(listeners) {
    bookmark.callback_states = [this] { return callback_states(); };
  }

  Fit(const Fit&) = delete;
  Fit& operator=(const Fit&) = delete;
  ~Fit() { bookmark_.callback_states = nullptr; }

  Progress run() {
    check_options();
    progress_ = {.rank = world_.rank(),
                 .epochs = options_.epochs,
                 .steps = options_.epochs * steps_per_epoch()};
    progress_.input_shape = engine_.input_shape();
    if (options_.checkpoints.load)
      options_.checkpoints.load([&](const FitPosition& saved) { check_continues(saved); });
    if (std::exchange(bookmark_.is_to_be_continued, false) && bookmark_.position)
      go_on_from(*bookmark_.position);
    progress_.earlier_steps = engine_.steps() - progress_.step;
    if (!in_lockstep_) polls_requests_ = on_any_worker(options_.stop.has_value());
    order_.resize(options_.shuffle ? samples_ : 0);

    mark(progress_);
    world_.abort_on_failure([&] { notify(Moment::start); });
    heed_earlier_request();
    // Errors that all workers meet together are thrown outside, so that the job can go on.
    while (goes_on()) {
      world_.abort_on_failure([&] { take_step(); });
      refuse_divergence();
      world_.abort_on_failure([&] { notify(Moment::step); });
      if (!is_time_to_save()) continue;
      mark(of_all_workers());
      options_.checkpoints.save();
      saved_at_ = progress_.step;
    }

    return mark(of_all_workers());
  }

 private:
  Index steps_per_epoch() const { return ceil_div(samples_, batch_); }
  Index step_in_epoch() const { return progress_.step % steps_per_epoch(); }
  bool is_requested() const { return options_.stop && options_.stop->is_made(); }
  bool goes_on() const {
    return progress_.reason == StopReason::finished && progress_.step != progress_.steps;
  }

  void check_options() const {
    const Checkpointing& checkpoints = options_.checkpoints;
    require_agreement(world_, "fit",
                      {{"the epochs", options_.epochs},
                       {"shuffling", options_.shuffle},
                       {"the steps between checkpoints", checkpoints.every},
                       {"whether there are checkpoints", static_cast<bool>(checkpoints.save)}});
    if (samples_ == 0) throw Error("fit: the dataset is empty");
    if (!options_.schedule) throw Error("fit: the schedule is empty");
    if (checkpoints.every < 0) throw Error("fit: the steps between checkpoints are negative");
    const Index most_epochs = Shape::max_elements / samples_;
    if (options_.epochs < 0 || options_.epochs > most_epochs)
      throw Error(text("fit: epochs must be from 0 to ", most_epochs, ", not ", options_.epochs));
  }

  double rate_at(Index step) const {
    return checked_factor(options_.schedule({step, progress_.steps, step / steps_per_epoch()}));
  }

  void check_continues(const FitPosition& saved) const {
    const auto require = [](bool same, const std::string& had, const std::string& has) {
      if (!same)
        throw Error(text("fit: the checkpoint's run had ", had, ", but this one has ", has));
    };
    const Progress& then = saved.progress;
    require(saved.dataset_size == samples_, text(saved.dataset_size, " samples"), text(samples_));
    require(saved.batch == batch_, text("a batch of ", saved.batch), text(batch_));
    require(saved.shuffle == options_.shuffle, saved.shuffle ? "shuffling" : "no shuffling",
            options_.shuffle ? "it" : "none");
    require(then.step <= progress_.steps, text("taken ", then.step, " steps"),
            text("only ", progress_.steps));
    // More epochs stretch a schedule, so it can be compared only if there are as many.
    if (then.step > 0 && then.steps == progress_.steps) {
      const double rate = rate_at(then.step - 1);
      require(std::abs(rate - then.lr_factor) <= 1e-9 * rate,
              text("a schedule that gives ", then.lr_factor, " at step ", then.step), text(rate));
    }
    // A run may gain or lose all its callbacks with state; else they are matched in order.
    const std::size_t states = callback_states().size();
    require(states == saved.callbacks.size() || states == 0 || saved.callbacks.empty(),
            text("the states of ", saved.callbacks.size(), " callbacks"), text(states));
  }

  void go_on_from(const FitPosition& saved) {
    check_continues(saved);
    auto state = saved.callbacks.begin();
    for (const Listener& listener : listeners_) {
      if (listener.load != nullptr && state != saved.callbacks.end())
        listener.load(listener.callback, *state++);
    }
    const Progress& then = saved.progress;
    progress_.resumed = true;
    progress_.step = then.step;
    progress_.epoch = ceil_div(then.step, steps_per_epoch());
    progress_.samples = then.step / steps_per_epoch() * samples_ + step_in_epoch() * batch_;
    progress_.lr_factor = then.lr_factor;
    progress_.seconds = then.seconds;
    if (!in_lockstep_ && world_.rank() > 0) return;  // These are summed over the workers later.
    progress_.last_step = then.last_step;
    progress_.this_epoch = then.this_epoch;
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
    const Index epoch_start = engine_.steps() - step_in_epoch();
    if (step_in_epoch() == 0) {
      ++progress_.epoch;
      progress_.this_epoch = {};
    }
    if (std::exchange(ordered_epoch_, progress_.epoch) != progress_.epoch)
      draw_permutation(order_, engine_.random(RandomUse::shuffling).fork(epoch_start));
    progress_.lr_factor = rate_at(progress_.step);
    const Random augmentation = engine_.random(RandomUse::augmentation).fork(epoch_start);
    const Selection now{piece(step_in_epoch() * batch_, batch_, samples_), order_, augmentation};
    const Selection next{piece(now.range.end, batch_, samples_), order_, augmentation};

    const auto start = Clock::now();
    const Metrics own = engine_.score(Purpose::train, now, ahead_.advance(now, next), targets_,
                                      progress_.lr_factor);
    bool requested = is_requested();
    progress_.last_step = in_lockstep_ ? engine_.sum_over_workers(own, &requested) : own;
    if (polls_requests_) requested = on_any_worker(requested);
    if (requested && progress_.step + 1 < progress_.steps) progress_.reason = StopReason::request;
    progress_.this_epoch += progress_.last_step;
    progress_.samples += now.size();
    ++progress_.step;
    progress_.seconds += std::chrono::duration<double>(Clock::now() - start).count();
    if (bookmark_.position) bookmark_.position->progress = progress_;  // for a callback that saves
  }

  void refuse_divergence() const {
    if (std::isfinite(progress_.last_step.total_loss)) return;
    // Then the weights that gave this loss are those in the checkpoint.
    const bool just_saved = saved_at_ == progress_.step - 1 && options_.checkpoints.rescue;
    const auto refuse = [&] {
      throw DivergenceError(text("the loss is not finite at step ", progress_.step,
                                 "; try a smaller learning rate, and look for NaN in the data",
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
           (progress_.step % every == 0 || progress_.step == progress_.steps ||
            progress_.reason != StopReason::finished);
  }

  /// Collective.
  Progress of_all_workers() const {
    Progress all = progress_;
    if (in_lockstep_) return all;
    engine_.worker().settle();
    all.last_step = engine_.sum_over_workers(all.last_step);
    all.this_epoch = engine_.sum_over_workers(all.this_epoch);
    return all;
  }

  const Progress& mark(const Progress& progress) {
    bookmark_.position = {samples_, batch_, options_.shuffle, progress, callback_states()};
    return bookmark_.position->progress;
  }

  Engine<B, Target>& engine_;
  Group& world_;
  bool in_lockstep_;
  Bookmark& bookmark_;
  Index samples_;
  Index batch_;
  ReadAhead<T> ahead_;
  ReadTarget targets_;
  const FitOptions& options_;
  std::span<const Listener> listeners_;
  Progress progress_;
  std::vector<Index> order_;
  Index ordered_epoch_ = 0;
  Index saved_at_ = -1;
  bool polls_requests_ = false;  // Workers in lockstep hear of them with the metrics.
};

}  // namespace detail
}  // namespace dlpar
