#include <dlpar/data/array_dataset.hpp>
#include <dlpar/data/subset.hpp>
#include <dlpar/data/transforms/augmented.hpp>
#include <dlpar/data/transforms/preprocess.hpp>
#include <dlpar/io/formats/npy.hpp>

#include <numeric>
#include <set>

#include "support/check.hpp"
#include "support/samples.hpp"

namespace test_of_data_transforms {

using namespace dlpar;
using namespace dlpar::test;

Tensor<float> transformed(const Tensor<std::uint8_t>& image, const ImageTransform& transform) {
  Tensor<float> output(transform.output_shape());
  preprocess(image.view(), transform, std::span<float>(output.begin(), output.end()));
  return output;
}

/// The values count from 1 and the labels from 0.
ArrayDataset<float, Index> counting(const Shape& shape) {
  Tensor<float> inputs(shape);
  Tensor<Index> labels({shape[0]});
  std::iota(inputs.begin(), inputs.end(), 1.0F);
  std::iota(labels.begin(), labels.end(), 0);
  return {std::move(inputs), std::move(labels)};
}

/// Two planes of 3 by 4.
std::vector<float> moved(const std::vector<float>& image, bool flip, Index down, Index right) {
  std::vector<float> result(image.size());
  for (Index i = 0; i < std::ssize(image); ++i) {
    const Index y = i / 4 % 3 - down;
    const Index x = i % 4 - right;
    if (y >= 0 && y < 3 && x >= 0 && x < 4)
      result[i] = image[i / 12 * 12 + y * 4 + (flip ? 3 - x : x)];
  }
  return result;
}

TEST_CASE("resizing gives Pillow's pixels") {
  const io::Npz pillow(fixture("resized.npz"));
  const auto check = [&](const char* name, ImageTransform transform) {
    transform.deviation = 1.0 / 255;
    CHECK(relative_error(transformed(pillow.read<std::uint8_t>("noise"), transform),
                         pillow.read<std::uint8_t>(name)) < 1e-6);
  };
  check("bilinear", {.height = 6, .width = 6, .resize_to = 7});
  check("bicubic", {.height = 17,
                    .width = 9,
                    .resize = Resize::stretch,
                    .interpolation = Interpolation::bicubic});
  check("grey", {.channels = 1, .height = 4, .width = 5, .resize = Resize::stretch});
}

TEST_CASE("a small grey image is padded, repeated and normalised") {
  const Tensor<std::uint8_t> dot({1, 1, 1}, {255});
  CHECK(
      transformed(
          dot,
          {.height = 1, .width = 4, .resize = Resize::none, .mean = {0, 1, 2}, .deviation = 0.5}) ==
      Tensor<float>({3, 1, 4}, {0, 2, 0, 0, -2, 0, -2, -2, -4, -2, -4, -4}));
  CHECK(transformed(dot, {.channels = 1, .height = 1, .width = 3}) ==
        Tensor<float>({1, 1, 3}, {1, 1, 1}));
  check_throws<ShapeError>([] { transformed(Tensor<std::uint8_t>({8, 8, 3}), {}); }, {"[8, 8, 3]"});
}

TEST_CASE("the text of a transform never changes, and is read strictly") {
  const std::string text =
      "channels=3 height=224 width=224 resize=shorter_side resize_to=256 interpolation=bilinear "
      "mean=0.485,0.456,0.406 deviation=0.229,0.224,0.225";
  ImageTransform transform = ImageTransform::imagenet();
  CHECK(transform.to_string() == text + " background=1 bits=16");
  transform.background = std::nullopt;
  transform.bits = 8;
  CHECK(transform.to_string() == text);
  CHECK(ImageTransform::parse(text) == transform);
  const auto refuses = [&](std::string_view old, std::string_view other, std::string_view cause) {
    const std::string changed = std::string(text).replace(text.find(old), old.size(), other);
    check_throws<Error>([&] { ImageTransform::parse(changed); }, {cause});
  };
  refuses("width=224 ", "", "'width' is missing");
  refuses("width", "height", "twice");
  refuses("width", "gamma=2 width", "'gamma' is unknown");
  refuses("=224", "=22x", "whole number");
  refuses("=224", "=99999", "from 1 to 16384");
  refuses("bilinear", "nearest", "cannot be nearest");
  refuses(",0.406", "", "1 number or 3");
  refuses("0.229", "0", "above 0");
  refuses("0.485", "nan", "finite");
  refuses("width", "background=255 width", "from 0 to 1");
  refuses("width", "bits=12 width", "8 or 16");
  refuses("=3", "=1", "3 channels");
}

TEST_CASE("property: a transform survives its text to the bit") {
  for (Index seed = 0; seed < 100; ++seed) {
    Draw draw(seed);
    const auto real = [&] { return 1e3 / static_cast<double>(draw.between(1, Index{1} << 40)); };
    ImageTransform transform{.channels = draw.one_in(2) ? 1 : 3,
                             .height = draw.between(1, 999),
                             .width = draw.between(1, 999),
                             .resize = static_cast<Resize>(draw.between(0, 2)),
                             .interpolation = static_cast<Interpolation>(draw.between(0, 1)),
                             .mean = -real(),
                             .deviation = real()};
    if (transform.resize != Resize::none) transform.resize_to = draw.between(0, 999);
    if (transform.channels == 3) transform.mean = {real(), real(), real()};
    if (draw.one_in(2)) transform.background = PerChannel{0, 1, 1 / (1 + real())};
    if (draw.one_in(2)) transform.bits = 8;
    CHECK(ImageTransform::parse(transform.to_string()) == transform);
  }
}

TEST_CASE("augmentation gives every flip and shift and nothing else, in training only") {
  const auto plain = counting({1, 2, 3, 4});
  const Augmented data(plain, {.flip = true, .shift = 2});
  std::set<std::vector<float>> expected;
  for (Index i = 0; i < 50; ++i) {
    expected.insert(moved(input_of(plain, 0), i >= 25, i / 5 % 5 - 2, i % 5 - 2));
  }
  std::set<std::vector<float>> seen;
  for (Index key = 0; key < 1000; ++key) seen.insert(input_of(data, 0, Random(key)));
  CHECK(seen == expected);
  CHECK(input_of(data, 0) == input_of(plain, 0));

  const Augmented normalised(counting({1, 1, 2}), {}, {.mean = 1, .deviation = 2});
  CHECK(input_of(normalised, 0) == std::vector<float>{0, 0.5});
  CHECK(input_of(normalised, 0, Random(1)) == std::vector<float>{0, 0.5});
  check_throws<Error>([&] { Augmented(plain, {.shift = 3}); }, {"shift of 3"});
  check_throws<Error>([&] { Augmented(plain, {.resized_crop = true}); }, {"resized_crop"});
  check_throws<ShapeError>([] { Augmented(counting({2, 5}), {}); }, {"[5]"});
}

TEST_CASE("a random part of a photo has an allowed area and shape") {
  double total_area = 0;
  for (Index key = 0; key < 500; ++key) {
    const auto part = detail::draw_image_part({.min_area = 0.2}, 600, 800, Random(key));
    const auto rows = static_cast<double>(part.rows.size());
    const auto columns = static_cast<double>(part.columns.size());
    CHECK((part.rows.end <= 600 && part.columns.end <= 800));
    CHECK(std::max(rows / columns, columns / rows) < 1.34);
    CHECK(rows * columns > 0.199 * 600 * 800);
    total_area += rows * columns / (600 * 800);
  }
  CHECK(std::abs(total_area / 500 - 0.5) < 0.05);
  CHECK(detail::draw_image_part({}, 3, 900, Random()).columns == Range{448, 452});
}

TEST_CASE("a split is seeded, loses no sample, and passes on what the dataset offers") {
  const Augmented data(counting({20, 2, 2}), {.flip = true});
  const auto [train, validation] = split(data, 0.25, 7);
  CHECK(validation.size() == 5);
  std::vector<Index> all = labels_of(train);
  for (const Index label : labels_of(validation)) all.push_back(label);
  std::sort(all.begin(), all.end());
  CHECK(all == labels_of(data));
  CHECK(split(data, 0.25, 7).validation.samples() == validation.samples());
  CHECK(split(data, 0.25, 8).validation.samples() != validation.samples());
  for (Index i = 0; i < train.size(); ++i) {
    CHECK(input_of(train, i, Random(i)) == input_of(data, train.samples()[i], Random(i)));
  }
  static_assert(!detail::WrapsKeyedReads<Subset<ArrayDataset<float, Index>>, float>);
  static_assert(!DatasetOf<Subset<ArrayDataset<float, float>>, float, Index>);
  static_assert(!Subset<ArrayDataset<float, Index>>::reads_slowly);
  CHECK(split(data, 0.001).validation.size() == 1);
  check_throws<Error>([&] { split(data, 20); }, {"fraction"});
  check_throws<Error>([&] { split(data, 0.99); }, {"none to train on"});
  check_throws<ShapeError>([&] { Subset(data, {20}); }, {"no sample 20"});
}

}  // namespace test_of_data_transforms
