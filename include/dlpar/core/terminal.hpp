#pragma once

#include <cstdio>
#include <cstdlib>
#include <string_view>

#include <sys/ioctl.h>
#include <unistd.h>

#include <dlpar/core/index.hpp>

namespace dlpar::detail {

/// What a stream leads to, at this moment.
struct Terminal {
  explicit Terminal(std::FILE* out) {
    const char* kind = std::getenv("TERM");
    is_live = isatty(fileno(out)) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
    winsize size{};
    if (ioctl(fileno(out), TIOCGWINSZ, &size) != 0) return;
    if (size.ws_col > 0) width = size.ws_col;
    if (size.ws_row > 0) height = size.ws_row;
  }

  bool is_live;  ///< Whether lines can be drawn over.
  Index width = 80;
  Index height = 24;
};

}  // namespace dlpar::detail
