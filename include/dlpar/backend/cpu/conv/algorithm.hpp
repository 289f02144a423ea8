// A convolution works on a few images at a time, copied ("staged") with their zero border into
// memory that stays in cache. An algorithm sees only such images, of one group of channels, and
// so has no edge cases.
#pragma once

#include <algorithm>

#include <dlpar/backend/cpu/conv/group.hpp>
#include <dlpar/backend/cpu/product.hpp>
#include <dlpar/backend/cpu/scratch.hpp>
#include <dlpar/backend/cpu/transpose.hpp>

namespace dlpar::detail::cpu {

/// How an algorithm wants its images. Staged outputs are always paneled.
struct Staging {
  enum class Input : std::uint8_t {
    borrowed,  ///< The caller's own buffer.
    dense,     ///< [image][y][x][channel]
    paneled,   ///< [panel][image][y][x][16]
    folded     ///< Dense, with each stride x stride cell of pixels as one pixel ("space to depth").
  };

  Index images = 1;  ///< At a time.
  Input layout = Input::dense;
  Size2 input;   ///< Covers the padded image, and more if the output is rounded up to tiles.
  Size2 output;  ///< Covers the output.
  bool writes_any_output = false;          ///< If so, the output is staged only to be pooled.
  bool reads_any_output_gradient = false;  ///< If so, it is staged only to be unpooled.
  bool writes_any_input_gradient = false;  ///< If so, it is neither staged nor zeroed.
};

template <class T>
struct ForwardImages {
  Index count = 0;
  Images<T> input;
  Images<T> output;
  Activation<T> finish;
  UpcomingPair<T> next;  ///< What the caller will touch after this call.
};

/// A gradient that is not wanted is null.
template <class T>
struct BackwardImages {
  Index count = 0;
  Images<T> input;
  Images<T> output_gradient;
  Images<T> input_gradient;  ///< To be added to, if it is staged or borrowed.
  bool accumulates = false;  ///< Whether it is also for an algorithm that writes any.
  UpcomingPair<T> next_inputs;
  UpcomingPair<T> next_outputs;
};

template <class T>
struct GroupWeights {
  const T* values = nullptr;
  T* gradient = nullptr;  ///< Null in the forward pass, and if it is not wanted.
  bool passes_gradient = false;
};

template <class T>
class ConvAlgorithm {
 public:
  virtual Staging staging() const = 0;

  virtual void claim_forward(Scratch<T>& /*scratch*/) {}
  virtual void begin_forward(const T* weights) = 0;
  virtual void forward(const ForwardImages<T>& images) = 0;

  virtual void claim_backward(Scratch<T>& /*scratch*/) {}
  virtual void begin_backward(const GroupWeights<T>& weights) = 0;
  virtual void backward(const BackwardImages<T>& images) = 0;
  virtual void end_backward() {}

 protected:
  ~ConvAlgorithm() = default;
};

/// Scalars that one staged batch may fill and still leave half of a typical L2 to the weights.
inline constexpr Index staging_budget = Index{64} << 10;

constexpr Index transposed_size(Index outputs, Index runs, Index run_length) {
  return runs * whole_panels(run_length) * outputs;
}

/// The weights with vectors along their depth, as the input's gradient needs them:
/// [output panel][run][position in run][16] becomes [run][panel of run][output][16].
template <class T>
void transpose_weights(Team& team, const T* weights, Index outputs, Index runs, Index run_length,
                       T* transposed) {
  const Index panels = panels_in(run_length);
  team.split(runs * panels, [&](Range items, int) {
    for (Index item = items.begin; item < items.end; ++item) {
      const Range positions = piece(item % panels * panel_width, panel_width, run_length);
      const Index depth = item / panels * run_length + positions.begin;
      T* const panel = transposed + item * outputs * panel_width;
      if (positions.size() < panel_width) std::fill_n(panel, outputs * panel_width, T{});
      for (Index output = 0; output < outputs; output += panel_width) {
        transpose(positions.size(), std::min(panel_width, outputs - output),
                  weights + output * runs * run_length + depth * panel_width, panel_width,
                  panel + output * panel_width, panel_width);
      }
    }
  });
}

}  // namespace dlpar::detail::cpu
