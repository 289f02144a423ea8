// Segments pictures of two garments: each pixel is of one of their classes, or of the background.

#include <dlpar/dlpar.hpp>
#include <dlpar/io.hpp>

#include "fashion_flags.hpp"
#include "unet.hpp"

using namespace dlpar;

namespace {

constexpr Index background = fashion::classes;
constexpr auto net =
    Sequential{Input{1, 56, 28}, UNet{.channels = 16, .levels = 3}, Conv2d{background + 1, 1}};

/// Two images that follow each other are one picture, twice as high.
auto read_pictures(const std::string& folder, io::Split split) {
  const fashion::Images images = fashion::read_split(folder, split);
  const Index count = images.size() / 2;
  Tensor<std::uint8_t> pictures(
      images.inputs().slice(0, {0, 2 * count}).reshape({count, 1, 56, 28}));
  Tensor<std::uint8_t> labels({count, 56, 28});
  for (Index i = 0; i < labels.size(); ++i)
    labels.data()[i] = static_cast<std::uint8_t>(
        pictures.data()[i] > 20 ? images.targets()(i / (Index{28} * 28)) : background);
  return ArrayDataset(std::move(pictures), std::move(labels), 255);
}

void run(const FashionFlags& flags) {
  const auto train = read_pictures(flags.data, io::Split::train);
  const auto test = read_pictures(flags.data, io::Split::test);
  launch(flags.launch_options(), [&](Group& world) {
    auto trainer = make_trainer<Cpu<float>>(flags.make_plan(), world, net, SoftmaxCrossEntropy{},
                                            AdamW{.lr = 3e-3}, flags.trainer_options<Cpu<float>>());
    if (!flags.save.empty()) io::require_writable(trainer, flags.save);
    const Progress done =
        trainer.fit(train, {.batch = flags.batch, .schedule = CosineDecay{}, .steps = flags.steps},
                    ProgressBar{});
    const Confusion pixels = trainer.confusion(test);
    if (!flags.save.empty()) io::save_model(trainer, flags.save);
    if (world.rank() > 0) return;
    print_json({{"loss", done.last_step.loss()},
                {"pixel_accuracy", pixels.accuracy()},
                {"mean_iou", pixels.mean_iou()}});
  });
}

}  // namespace

int main(int argc, char** argv) {
  return FashionFlags::main(argc, argv, "Trains a U-Net that segments garments.",
                            "Write the model here", run);
}
