// Images of [height, width, channels] fit a convolution too, which then learns from nonsense.
#pragma once

#include <concepts>
#include <string>
#include <string_view>

#include <dlpar/core/shape.hpp>
#include <dlpar/core/window.hpp>

namespace dlpar::detail {

/// Grey, RGB or RGBA, of at least 8 by 8 pixels.
constexpr bool looks_channels_last(const Shape& input) {
  return input.rank() == 3 && input[0] >= 8 && input[1] >= 8 &&
         (input[2] == 1 || input[2] == 3 || input[2] == 4);
}

/// A kernel along one axis, as over a signal of [channels, time, 1], does not count.
struct FindSlidingWindow {
  bool& found;

  template <class L, class Site>
  constexpr void operator()([[maybe_unused]] const L& layer, const Site& /*site*/) const {
    if constexpr (requires {
                    { layer.kernel } -> std::same_as<const Size2&>;
                  })
      found = found || (layer.kernel.height > 1 && layer.kernel.width > 1);
  }
};

/// A compiler that meets it in a `constexpr` network shows this name.
[[noreturn]] inline void reject_input_that_looks_channels_last(const Shape& input,
                                                               std::string_view symptom = {}) {
  throw ShapeError(text(
      symptom, symptom.empty() ? "" : "; ", "the network's input ", input,
      " looks like [height, width, channels], but dlpar's images ",
      "are [channels, height, width]. If so, wrap the data as ChannelsLast{data}, which gives ",
      Shape{input[2], input[0], input[1]}, ". If it really has ", input[0],
      " channels, start the network with Input::channels_first(shape)"));
}

/// For a message on data that does not fit a network. Empty unless the layout is the cause.
inline std::string layout_hint(const Shape& network, const Shape& data) {
  const bool is_cause = data.rank() == 3 && network == Shape{data[2], data[0], data[1]};
  return is_cause ? "; if its channels come last, wrap it as ChannelsLast{data}" : "";
}

}  // namespace dlpar::detail
