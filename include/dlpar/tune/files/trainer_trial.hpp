// Makes a trial of a trainer. Link dlpar::io, for its checkpoints.
#pragma once

#include <cmath>
#include <cstdint>
#include <filesystem>
#include <utility>

#include <dlpar/core/description.hpp>
#include <dlpar/core/finite.hpp>
#include <dlpar/io/checkpoint/checkpoint.hpp>
#include <dlpar/train/trainer.hpp>
#include <dlpar/tune/methods.hpp>

namespace dlpar::tune {

/// What a search minimises, on the validation data.
enum class Measure : std::uint8_t {
  loss,
  error  ///< One less the accuracy.
};

struct TrialOptions {
  FitOptions fit = {};  ///< The whole run, over which its schedule of rates is laid.
  /// The resource of the whole run. So a unit is an epoch if this is their number, a step if it is
  /// the number of those, and a share of the data in a run of one epoch.
  Index max_resource = 81;
  Measure measure = Measure::loss;
};

}  // namespace dlpar::tune

namespace dlpar::detail {

Description describe_trial(const TrainerCore& trainer, const tune::TrialOptions& options,
                           const AnyDataset& train, const AnyDataset& validation);

}  // namespace dlpar::detail

namespace dlpar::tune {

/// A trial that pauses and goes on takes the very steps of an unbroken `fit`. It borrows the data.
template <Backend B, class Target, class Train, class Validation>
  requires DatasetOf<std::remove_const_t<Train>, typename B::Scalar, Target> &&
           DatasetOf<std::remove_const_t<Validation>, typename B::Scalar, Target>
class TrainerTrial {
 public:
  TrainerTrial(Trainer<B, Target> trainer, Train& train, Validation& validation,
               TrialOptions options)
      : trainer_(std::move(trainer)),
        train_(&train),
        validation_(&validation),
        options_(std::move(options)) {
    detail::require_count("max_resource", options_.max_resource, 1, Schedule::resource_limit);
    if (options_.fit.checkpoints.save || options_.fit.stop)
      throw Error("a trial takes no checkpoints or stop request; give the search a journal");
    if (options_.measure == Measure::error && !trainer_.core().has_accuracy())
      throw Error("Measure::error needs an accuracy, and this loss has none; use Measure::loss");
  }

  Trainer<B, Target>& trainer() { return trainer_; }
  Index max_resource() const { return options_.max_resource; }

  double train_to(Index resource) {
    const Index most = options_.max_resource;
    if (resource < 1 || resource > most)
      throw Error(detail::text("a resource of ", resource,
                               " is beyond the trial's max_resource of ", most));
    if (std::exchange(has_begun_, true)) trainer_.core().pause();
    trainer_.fit(*train_, options_.fit, StopAt{resource, most});
    const Metrics metrics = trainer_.evaluate(*validation_, {.batch = options_.fit.batch});
    const bool wants_error =
        options_.measure == Measure::error && detail::is_finite(metrics.loss());
    return wants_error ? 1 - metrics.accuracy() : metrics.loss();
  }

  void save(const std::filesystem::path& path) const { io::save_checkpoint(trainer_, path); }

  void load(const std::filesystem::path& path) {
    io::load_checkpoint(trainer_, path);
    has_begun_ = true;
  }

  // For the library.

  /// Collective: all that decides its losses, but for the seed, which a search may vary.
  detail::Description describe() {
    using T = typename B::Scalar;
    return detail::describe_trial(trainer_.core(), options_,
                                  detail::AnyDataset::samples_of<T, Target>(*train_),
                                  detail::AnyDataset::samples_of<T, Target>(*validation_));
  }

  void skip_descriptions() { trainer_.core().skip_descriptions(); }

 private:
  struct StopAt {
    Index resource;
    Index most;

    Control on_start(const Progress& now) const { return on_step(now); }
    Control on_step(const Progress& now) const {
      // In two parts, so that no product overflows.
      const Index last =
          now.steps / most * resource + detail::ceil_div(now.steps % most * resource, most);
      return now.step >= last ? Control::stop : Control::proceed;
    }
  };

  Trainer<B, Target> trainer_;
  const Train* train_;
  const Validation* validation_;
  TrialOptions options_;
  bool has_begun_ = false;
};

}  // namespace dlpar::tune

#ifndef DLPAR_COMPILED
#include <dlpar/tune/files/trainer_trial_impl.hpp>
#endif
