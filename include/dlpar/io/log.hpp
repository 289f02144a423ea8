#pragma once

#include <cmath>
#include <filesystem>
#include <optional>
#include <string_view>
#include <utility>

#include <dlpar/core/error.hpp>
#include <dlpar/train/callback.hpp>

namespace dlpar::io {

/// A callback that writes named numbers, from rank 0. Give each worker its own.
/// See `TensorBoardLog` and `CsvLog`.
template <class Format>
class Log {
 public:
  /// It writes after `every` so many steps, and after each epoch.
  explicit Log(std::filesystem::path path, Index every = 10)
      : path_(std::move(path)), every_(every) {
    if (every < 1) throw Error(detail::text("a log needs a positive number of steps, not ", every));
  }

  /// A number of your own, such as a validation loss, from the start of `fit` on.
  void add(const Progress& progress, std::string_view name, double value) {
    if (progress.rank != 0) return;
    if (!started_at_) throw Error("a log takes numbers only once it has been given to fit");
    if (!format_) format_.emplace(path_, *started_at_);
    format_->add(progress.earlier_steps + progress.step, name, value);
  }

  /// What an earlier process wrote past this step is dropped, since those steps are taken again;
  /// but only at the first number, since a `fit` that has nothing left to do takes none again.
  void on_start(const Progress& progress) {
    started_at_ = progress.earlier_steps + progress.step;
    format_.reset();
    before_epoch_ = progress;
  }

  void on_step(const Progress& progress) {
    if (progress.step % every_ != 0) return;
    add(progress, "step/loss", progress.last_step.loss());
    add(progress, "step/accuracy", progress.last_step.accuracy());
    add(progress, "step/lr_factor", progress.lr_factor);
  }

  void on_epoch(const Progress& progress) {
    add(progress, "epoch/loss", progress.this_epoch.loss());
    add(progress, "epoch/accuracy", progress.this_epoch.accuracy());
    const Progress before = std::exchange(before_epoch_, progress);
    const auto samples = static_cast<double>(progress.samples - before.samples);
    add(progress, "epoch/samples_per_second", samples / (progress.seconds - before.seconds));
  }

 private:
  std::filesystem::path path_;
  Index every_;
  std::optional<Format> format_;
  std::optional<Index> started_at_;
  Progress before_epoch_;
};

}  // namespace dlpar::io
