#pragma once

#include <string>

#include <dlpar/train/checks/data_description.hpp>
#include <dlpar/train/fit_request.hpp>
#include <dlpar/train/trainer_description.hpp>
#include <dlpar/tune/files/trainer_trial.hpp>

namespace dlpar::detail {

/// By its factors at a few steps.
inline std::string describe_schedule(const FitOptions& fit, Index samples) {
  const FitRequest request{fit, samples, ceil_div(samples, fit.batch)};
  std::string factors;
  DigestLimit{5, 5}.for_each_sample(request.steps(), 1, [&](Index step) {
    factors = joined(factors, short_text(request.rate_at(step), 4));
  });
  return factors;
}

DLPAR_INLINE Description describe_trial(const TrainerCore& trainer,
                                        const tune::TrialOptions& options, const AnyDataset& train,
                                        const AnyDataset& validation) {
  const FitOptions& fit = options.fit;
  check_fit_options(trainer.group(), fit, train.size());
  Description all = trainer.description().network;
  all.add_all(trainer.description().objective);
  all.add_all(trainer.description().optimizer);
  all.add("the run",
          list_settings({{"epochs", fit.epochs}, {"batch", fit.batch}, {"shuffle", fit.shuffle}}));
  all.add("the measure", options.measure == tune::Measure::loss ? "loss" : "error");
  all.add("the schedule", describe_schedule(fit, train.size()));
  const auto add_data = [&](const AnyDataset& data, const char* prefix) {
    Description description = describe_data(data, thorough_digest);
    description.note_what_varies(describe_data(data, thorough_digest));
    all.add_all(description, prefix);
  };
  add_data(train, "training data: ");
  add_data(validation, "validation data: ");
  return all;
}

}  // namespace dlpar::detail
