#pragma once

#include <span>
#include <utility>
#include <vector>

#include <dlpar/data/adaptor.hpp>

namespace dlpar {

/// Says that a dataset's images are [height, width, channels], as Keras and Pillow have them, and
/// hands them out as [channels, height, width].
template <detail::AdaptableDataset D>
class ChannelsLast {
 public:
  static constexpr bool reads_slowly = detail::WrapsSlowReads<D>;

  explicit ChannelsLast(D source) : source_(std::move(source)) {
    const Shape stored = source_.input_shape();
    if (stored.rank() != 3) {
      throw ShapeError(
          detail::text("ChannelsLast: samples must be [height, width, channels], not ", stored));
    }
    image_ = {stored[2], stored[0], stored[1]};
  }

  const D& source() const { return source_; }

  Index size() const { return source_.size(); }
  Shape input_shape() const { return image_; }
  Shape target_shape() const
    requires detail::WrapsTargets<D>
  {
    return source_.target_shape();
  }

  decltype(auto) class_names() const
    requires requires(const D& data) { data.class_names(); }
  {
    return source_.class_names();
  }

  template <class Scalar>
    requires InputsOf<D, Scalar>
  void read_input(Index sample, std::span<Scalar> input) const {
    source_.read_input(sample, scratch_for(input));
    move_channels_first(input);
  }

  template <class Scalar>
    requires detail::WrapsKeyedReads<D, Scalar>
  void read_input(Index sample, std::span<Scalar> input, Random random) const {
    source_.read_input(sample, scratch_for(input), random);
    move_channels_first(input);
  }

  template <class Target>
    requires detail::WrapsTargetsOf<D, Target>
  void read_target(Index sample, std::span<Target> target) const {
    source_.read_target(sample, target);
  }

  // For the library.
  using ByteReader = ChannelsLast;
  std::optional<detail::ByteScale> byte_scale() const
    requires detail::ReadsBytes<D>
  {
    const std::optional<detail::ByteScale> scale = source_.byte_scale();
    return scale && scale->only_divides() ? scale : std::nullopt;
  }
  void read_bytes(Index sample, std::span<std::uint8_t> bytes, std::optional<Random> random) const
    requires detail::ReadsBytes<D>
  {
    source_.read_bytes(sample, scratch_for(bytes), random);
    move_channels_first(bytes);
  }

 private:
  /// The thread's own, so that a read allocates nothing.
  template <class Scalar>
  std::span<Scalar> scratch_for(std::span<Scalar> input) const {
    detail::require_room(std::ssize(input), image_);
    thread_local std::vector<Scalar> scratch;
    scratch.resize(input.size());
    return scratch;
  }

  template <class Scalar>
  void move_channels_first(std::span<Scalar> input) const {
    const Scalar* next = scratch_for(input).data();
    const Index pixels = image_[1] * image_[2];
    for (Index pixel = 0; pixel < pixels; ++pixel) {
      for (Index channel = 0; channel < image_[0]; ++channel)
        input[channel * pixels + pixel] = *next++;
    }
  }

  D source_;
  Shape image_;
};

}  // namespace dlpar
