#pragma once

#include <filesystem>
#include <optional>
#include <string_view>
#include <utility>

#include <dlpar/core/error.hpp>
#include <dlpar/io/file_lock.hpp>
#include <dlpar/io/logs/log_file.hpp>
#include <dlpar/io/logs/log_start.hpp>
#include <dlpar/train/callbacks/callback.hpp>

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
    if (!start_) throw Error("a log takes numbers only once it has been given to fit");
    std::optional<detail::FileLock> after_fit;
    const detail::FileLock& lock = lock_ ? *lock_ : after_fit.emplace(Format::locked(path_));
    // Not before the first number, since a `fit` that stops at once takes no step again.
    if (!format_) format_.emplace(path_, *start_, lock);
    format_->add(progress.earlier_steps + progress.step, name, value);
  }

  void on_start(const Progress& progress) {
    if (progress.rank != 0) return;
    if (!lock_) {
      detail::make_folder_for(Format::locked(path_));
      lock_.emplace(Format::locked(path_));
    }
    detail::LogStart start{progress.earlier_steps + progress.step, every_, !is_over(progress)};
    if (progress.resumed && progress.step > 0) {
      start.restored = progress;
    } else if (start_ && start_->step == start.step) {
      start.restored = start_->restored;  // The `fit` before was resumed at its end.
    }
    start_ = start;
    format_.reset();
    before_epoch_ = progress;
  }

  void on_step(const Progress& progress) {
    if (progress.step % every_ == 0) {
      add(progress, detail::step_loss_name, progress.last_step.loss());
      if (progress.last_step.has_accuracy)
        add(progress, "step/accuracy", progress.last_step.accuracy());
      add(progress, "step/lr_factor", progress.lr_factor);
    }
  }

  void on_epoch(const Progress& progress) {
    add(progress, detail::epoch_loss_name, progress.this_epoch.loss());
    if (progress.this_epoch.has_accuracy)
      add(progress, "epoch/accuracy", progress.this_epoch.accuracy());
    const Progress before = std::exchange(before_epoch_, progress);
    const auto samples = static_cast<double>(progress.samples - before.samples);
    add(progress, "epoch/samples_per_second", samples / (progress.seconds - before.seconds));
  }

  // For the library.

  void let_go(detail::EndOfFit /*tag*/) { lock_.reset(); }

 private:
  static bool is_over(const Progress& progress) {
    return progress.step > 0 && progress.step == progress.steps;
  }

  std::filesystem::path path_;
  Index every_;
  std::optional<detail::FileLock> lock_;
  std::optional<Format> format_;
  std::optional<detail::LogStart> start_;
  Progress before_epoch_;
};

}  // namespace dlpar::io
