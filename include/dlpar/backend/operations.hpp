// What layers ask of a back end. Activations are channels-last: [sample, y, x, channel].
#pragma once

#include <cstdint>
#include <optional>

#include <dlpar/core/error.hpp>
#include <dlpar/core/function_ref.hpp>
#include <dlpar/core/shape.hpp>
#include <dlpar/core/window.hpp>

namespace dlpar {

enum class Mode : std::uint8_t { inference, training };

/// The memory that an operation needs for a batch, in scalars, beside its input and output.
struct Needs {
  Index saved = 0;  ///< Written by the forward pass for the backward pass.
  Index forward_scratch = 0;
  Index backward_scratch = 0;
  bool reads_input = true;         ///< In the backward pass; if not, the buffer is reused sooner.
  bool reads_output = true;        ///< Likewise.
  bool reads_other_inputs = true;  ///< Likewise, of a layer that has several.

  // For the library.
  bool can_accumulate = false;  ///< See `Buffers::accumulates`.
  bool asks_for_rows = false;   ///< See `Buffers::on_rows`.
  bool surveys = false;         ///< See `RowStage`.
  Index saved_activations = 0;  ///< The first so many of `saved` may be rounded.
};

namespace detail {

/// Following layers that a layer applies to its own result, in the same loop.
struct Epilogue {
  bool relu = false;
  std::optional<Window> max_pool = std::nullopt;
  bool at_most_6 = false;  ///< With `relu`.
  bool adds = false;  ///< A second input, before the ReLU. Only a `BatchNorm` on a device does.
};

struct ConvProblem {
  Size2 image = 1;
  Index in_channels = 1;
  Index out_channels = 1;
  Index groups = 1;
  Window window = {};
  Epilogue epilogue = {};

  constexpr Size2 output() const { return window.output(image); }
  constexpr bool is_depthwise() const {
    return groups > 1 && groups == in_channels && groups == out_channels;
  }

  /// PyTorch's.
  constexpr Shape weight_shape() const {
    return {out_channels, in_channels / groups, window.kernel.height, window.kernel.width};
  }

  constexpr void validate() const {
    if (std::min(in_channels, out_channels) < 1) throw ShapeError("channels must be positive");
    if (groups < 1) throw ShapeError("groups must be positive");
    if (in_channels % groups != 0) throw ShapeError("groups must divide the input channels");
    if (out_channels % groups != 0) throw ShapeError("groups must divide the output channels");
    output();
  }
};

struct LinearProblem {
  Index inputs = 1;
  Index outputs = 1;
  bool relu = false;
};

struct PoolProblem {
  enum class Kind : std::uint8_t { max, average };

  Kind kind = Kind::max;
  Size2 image = 1;
  Index channels = 1;
  Window window = {};
};

/// The buffers of one pass over `samples` samples.
template <class B>
struct Buffers {
  using Values = typename B::template Span<typename B::Scalar>;
  using ConstValues = typename B::template Span<const typename B::Scalar>;

  Index samples = 0;
  ConstValues input = {};
  Values output = {};
  Values saved = {};
  Values scratch = {};
  Values output_gradient = {};  ///< Nobody reads it afterwards, so it may be spoilt.
  Values input_gradient = {};   ///< To overwrite. Empty when nobody needs it.

  // For the library.
  /// Only for an operation that `can_accumulate`: it is to add to the input's gradient.
  bool accumulates = false;
  /// Lets the layers that are fused with a product work on its rows while those are in cache. A row
  /// is a pixel or a flat sample. In the forward pass a product may call it, with the rows of its
  /// output that are done so far. In the backward pass one that `asks_for_rows` must call it,
  /// before it reads that many of the output's gradient.
  FunctionRef<void(Index rows)> on_rows = {};

  void reach(Index rows) const {
    if (on_rows) on_rows(rows);
  }
};

/// Takes a weight's gradient in pieces and updates the weight at once, so that the whole gradient
/// is never stored. A piece is handed over only when its weights will not be read again.
template <class B>
class GradientSink {
 public:
  /// May be called from several threads, for pieces that do not overlap. It may spoil them.
  virtual void apply(Index offset, typename Buffers<B>::Values gradient) = 0;
  /// Memory, laid out like the weight, that `apply` will touch: the first or second array. It may
  /// be empty.
  virtual typename Buffers<B>::ConstValues worth_prefetching(int which) const = 0;

 protected:
  ~GradientSink() = default;
};

/// The weights of a product, in the back end's layout, and where their gradients go.
/// Whatever is absent or not wanted is empty.
template <class B>
struct Weights {
  typename Buffers<B>::ConstValues weight = {};
  typename Buffers<B>::ConstValues bias = {};
  typename Buffers<B>::Values weight_gradient = {};
  typename Buffers<B>::Values bias_gradient = {};
  GradientSink<B>* sink = nullptr;  ///< For a linear layer, in place of `weight_gradient`.
};

}  // namespace detail
}  // namespace dlpar
