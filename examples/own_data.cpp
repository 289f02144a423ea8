// Opens your own data and describes it, as a check before training. The snippets of docs/data.md.
//
//   own_data table.csv | arrays.npz | photos/ | --cifar10 folder/
//   own_data [--channels-last] inputs.npy targets.npy

#include <iostream>
#include <span>
#include <string>
#include <vector>

#include <dlpar/dlpar.hpp>
#include <dlpar/images.hpp>
#include <dlpar/io.hpp>

using namespace dlpar;
using Path = std::filesystem::path;

namespace {

template <DatasetOf<float, float> Dataset>
void describe(const Dataset& data, const std::vector<std::string>& class_names = {}) {
  std::cout << data.size() << " samples of " << data.input_shape() << '\n';
  if (!class_names.empty()) std::cout << class_names.size() << " classes\n";
  std::vector<float> input(data.input_shape().elements());
  std::vector<float> target(data.target_shape().elements());
  for (Index sample = 0; sample < std::min<Index>(data.size(), 5); ++sample) {
    data.read_input(sample, std::span(input));
    data.read_target(sample, std::span(target));
    for (const float x : std::span(input).first(std::min<std::size_t>(input.size(), 6))) {
      std::cout << x << ' ';
    }
    std::cout << (input.size() > 6 ? "... ->" : "->");
    for (const float y : target) std::cout << ' ' << y;
    if (!class_names.empty())
      std::cout << ' ' << printable(class_names[static_cast<Index>(target[0])]);
    std::cout << '\n';
  }
}

void open_photos(const Path& folder) {
  const io::ImageFolder photos(folder, {.transform = ImageTransform::imagenet(),
                                        .augmentation = {.flip = true, .resized_crop = true},
                                        .skip_corrupt = true});
  for (const auto& photo : photos.skipped()) std::cout << "skipped " << photo.message << '\n';
  const auto [train, validation] = split(photos, 0.1);
  std::cout << validation.size() << " set aside, " << photos.ignored().size() << " files ignored\n";
  describe(train, photos.class_names());
}

void open_cifar(const Path& folder) {
  const auto cifar = io::read_cifar10(folder, io::Split::train);
  const Augmented train(cifar, {.flip = true, .shift = 4}, {.mean = 0.5, .deviation = 0.25});
  describe(train, cifar.class_names());
}

void open_npz(const Path& path) {
  const io::Npz arrays(path);
  const ArrayDataset data(arrays.read<float>("x"), arrays.read<Index>("y"));
  describe(data);
}

void open_channels_last(const Path& inputs, const Path& targets) {
  const ChannelsLast images(io::NpyDataset(inputs, targets, 255));
  describe(images);
}

void open_csv(const Path& path) {
  const auto table = io::read_csv_classification(path, {.targets = {-1}});
  describe(table, table.class_names());
}

}  // namespace

int main(int argc, char** argv) try {
  const bool channels_last = argc > 1 && std::string(argv[1]) == "--channels-last";
  if (channels_last ? argc != 4 : argc < 2 || argc > 3 || (argc == 2 && argv[1][0] == '-')) {
    std::cerr << "usage: own_data TABLE | ARRAYS.npz | [--channels-last] INPUTS.npy TARGETS.npy | "
                 "PHOTOS | --cifar10 FOLDER\n";
    return 2;
  }
  const Path path = argv[1];
  if (channels_last) {
    open_channels_last(argv[2], argv[3]);
  } else if (path == "--cifar10") {
    open_cifar(argv[2]);
  } else if (argc == 3) {
    describe(io::NpyDataset(path, argv[2]));
  } else if (std::filesystem::is_directory(path)) {
    open_photos(path);
  } else if (path.extension() == ".npz" || path.extension() == ".NPZ") {
    open_npz(path);
  } else {
    open_csv(path);
  }
} catch (const std::exception& error) {
  std::cerr << "error: " << printable(error.what()) << '\n';
  return 1;
}
