#pragma once

#include <span>
#include <utility>

#include <dlpar/data/adaptor.hpp>
#include <dlpar/data/transforms/augmentation.hpp>
#include <dlpar/data/transforms/normalisation.hpp>

namespace dlpar {

/// A dataset of images, [channels, height, width] or [height, width], that are flipped and shifted
/// in training, and normalised always. All happens in the reader's own buffer.
template <detail::AdaptableDataset D>
class Augmented {
 public:
  static constexpr bool reads_slowly = detail::WrapsSlowReads<D>;

  Augmented(D source, const Augmentation& augmentation, const Normalisation& normalisation = {})
      : source_(std::move(source)), augmentation_(augmentation), normalisation_(normalisation) {
    const Shape shape = source_.input_shape();
    if (shape.rank() != 2 && shape.rank() != 3) {
      throw ShapeError(
          detail::text("Augmented: samples must be [channels, height, width], not ", shape));
    }
    image_ = shape.rank() == 3 ? shape : shape.batched(1);
    if (augmentation.resized_crop) {
      throw Error("Augmented only flips and shifts; resized_crop is for io::ImageFolder");
    }
    augmentation.validate(image_[1], image_[2]);
    normalisation.validate(image_[0]);
  }

  const D& source() const { return source_; }

  Index size() const { return source_.size(); }
  Shape input_shape() const { return source_.input_shape(); }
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
    detail::require_room(std::ssize(input), image_);
    source_.read_input(sample, input);
    normalisation_.apply(input, image_[0]);
  }

  template <class Scalar>
    requires InputsOf<D, Scalar>
  void read_input(Index sample, std::span<Scalar> input, Random random) const {
    detail::require_room(std::ssize(input), image_);
    if constexpr (detail::WrapsKeyedReads<D, Scalar>) {
      // A key of its own, or the source's flip would always undo this one.
      source_.read_input(sample, input, random.fork(-1));
    } else {
      source_.read_input(sample, input);
    }
    detail::flip_and_shift(augmentation_, input, image_[1], image_[2], random);
    normalisation_.apply(input, image_[0]);
  }

  template <class Target>
    requires detail::WrapsTargetsOf<D, Target>
  void read_target(Index sample, std::span<Target> target) const {
    source_.read_target(sample, target);
  }

  // For the library.
  using ByteReader = Augmented;
  /// None if the source normalises too: the 0 that fills a shifted image would be no byte.
  std::optional<detail::ByteScale> byte_scale() const
    requires detail::ReadsBytes<D>
  {
    std::optional<detail::ByteScale> scale = source_.byte_scale();
    if (!scale || !scale->only_divides()) return std::nullopt;
    scale->planes = image_[0] == 3 ? 3 : 1;
    for (Index channel = 0; channel < 3; ++channel) {
      scale->means.at(channel) = normalisation_.mean[channel];
      scale->factors.at(channel) = 1 / normalisation_.deviation[channel];
    }
    return scale;
  }
  void read_bytes(Index sample, std::span<std::uint8_t> bytes, std::optional<Random> random) const
    requires detail::ReadsBytes<D>
  {
    if (!random) return source_.read_bytes(sample, bytes, random);
    source_.read_bytes(sample, bytes, random->fork(-1));
    detail::flip_and_shift(augmentation_, bytes, image_[1], image_[2], *random);
  }

 private:
  D source_;
  Augmentation augmentation_;
  Normalisation normalisation_;
  Shape image_;
};

}  // namespace dlpar
