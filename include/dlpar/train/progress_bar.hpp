#pragma once

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <iomanip>
#include <string>
#include <string_view>

#include <sys/ioctl.h>
#include <unistd.h>

#include <dlpar/core/error.hpp>
#include <dlpar/train/progress.hpp>

namespace dlpar {

/// Shows loss, speed and time left, from rank 0. A terminal gets a live bar; a file or a pipe gets
/// a plain line for each epoch, and one every ten seconds in between.
class ProgressBar {
 public:
  ProgressBar() = default;
  explicit ProgressBar(std::FILE* out) : out_(out) {}

  void on_step(const Progress& progress) {
    if (progress.rank != 0) return;
    if (progress.step == 1) start();
    if (progress.seconds - last_shown_ < (live_ ? 0.1 : 10)) return;
    show(progress, live_ ? "" : "\n");
  }

  void on_epoch(const Progress& progress) {
    if (progress.rank == 0) show(progress, "\n");
  }

 private:
  void start() {
    const char* terminal = std::getenv("TERM");
    live_ = isatty(fileno(out_)) != 0 && (terminal == nullptr || std::string_view(terminal) != "dumb");
    last_shown_ = 0;
  }

  static std::string duration(double seconds) {
    const auto whole = std::llround(seconds);
    const std::string minutes =
        detail::text(std::setfill('0'), std::setw(whole < 3600 ? 1 : 2), whole / 60 % 60, ':',
                     std::setw(2), whole % 60);
    return whole < 3600 ? minutes : detail::text(whole / 3600, ':', minutes);
  }

  Index terminal_width() const {
    winsize size{};
    return ioctl(fileno(out_), TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
  }

  void show(const Progress& progress, const char* ending) {
    last_shown_ = progress.seconds;
    const std::string head = detail::text("epoch ", progress.epoch, '/', progress.epochs, ' ');
    const std::string tail = detail::text(
        std::setw(3), 100 * progress.step / progress.steps, "%  loss ", std::fixed,
        std::setprecision(4), progress.this_epoch.loss(), "  ",
        std::setprecision(progress.samples_per_second() < 100 ? 1 : 0),
        progress.samples_per_second(), " images/s  ", duration(progress.seconds_left()), " left");

    std::string line = head + tail;
    if (live_) {
      // A line that wraps cannot be drawn over.
      const Index room = terminal_width() - 1;
      const Index cells = std::min<Index>(room - std::ssize(line) - 3, 20);
      if (cells > 0) {
        const Index full = cells * progress.step / progress.steps;
        line = head + '[' + std::string(full, '#') + std::string(cells - full, '.') + "] " + tail;
      }
      line = '\r' + line.substr(0, room) + "\x1b[K";
    }
    std::fputs((line + ending).c_str(), out_);
    std::fflush(out_);
  }

  std::FILE* out_ = stderr;
  double last_shown_ = 0;
  bool live_ = false;
};

}  // namespace dlpar
