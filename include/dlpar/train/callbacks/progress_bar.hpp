#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <string>

#include <dlpar/core/error.hpp>
#include <dlpar/core/terminal.hpp>
#include <dlpar/train/callbacks/callback.hpp>

namespace dlpar {

/// Shows loss, speed and time left, from rank 0. A terminal gets a live bar; a file or a pipe gets
/// a plain line for each epoch, and one every ten seconds in between.
class ProgressBar {
 public:
  ProgressBar() = default;
  explicit ProgressBar(std::FILE* out) : out_(out) {}

  ProgressBar(const ProgressBar& other) : out_(other.out_) {}
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() {
    if (line_is_open_) std::fputc('\n', out_);  // The run has stopped inside an epoch.
  }

  void on_step(const Progress& progress) {
    if (progress.rank != 0) return;

    if (progress.seconds - last_shown_ < (live_ ? 0.1 : 10)) return;
    show(progress, live_ ? "" : "\n");
  }

  void on_epoch(const Progress& progress) {
    if (progress.rank == 0) show(progress, "\n");
  }

  void on_start(const Progress& progress) {
    live_ = detail::Terminal(out_).is_live;
    last_shown_ = progress.seconds;
  }

 private:
  /// "loss 0.3056  5220 images/s  1:13 left"
  static std::string figures(const Progress& progress) {
    const double speed = progress.samples_per_second();
    const long left = std::lround(progress.seconds_left());
    std::array<char, 32> time{};
    if (left < 3600) {
      std::snprintf(time.data(), time.size(), "%ld:%02ld", left / 60, left % 60);
    } else {
      std::snprintf(time.data(), time.size(), "%ld:%02ld:%02ld", left / 3600, left / 60 % 60,
                    left % 60);
    }
    std::array<char, 128> line{};
    std::snprintf(line.data(), line.size(), "%3d%%  loss %.4f  %.*f %s/s  %s left",
                  static_cast<int>(100 * progress.step / progress.steps),
                  progress.this_epoch.loss(), speed < 100 ? 1 : 0, speed,
                  progress.input_shape.rank() == 3 ? "images" : "samples", time.data());
    return line.data();
  }

  void show(const Progress& progress, const char* ending) {
    last_shown_ = progress.seconds;
    const std::string head = detail::text("epoch ", progress.epoch, '/', progress.epochs, ' ');
    const std::string tail = figures(progress);

    std::string line = head + tail;
    if (live_) {
      // A line that wraps cannot be drawn over.
      const Index room = detail::Terminal(out_).width - 1;
      const Index cells = std::min<Index>(room - std::ssize(line) - 3, 20);
      if (cells > 0) {
        const Index full = cells * progress.step / progress.steps;
        line = detail::text(head, '[', std::string(full, '#'), std::string(cells - full, '.'), "] ",
                            tail);
      }
      line = detail::text('\r', line.substr(0, room), "\x1b[K");
    }
    std::fprintf(out_, "%s%s", line.c_str(), ending);
    std::fflush(out_);
    line_is_open_ = *ending == '\0';
  }

  std::FILE* out_ = stderr;
  double last_shown_ = 0;
  bool live_ = false;
  bool line_is_open_ = false;
};

}  // namespace dlpar
