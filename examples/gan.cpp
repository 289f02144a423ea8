// Two trainers make a GAN (Goodfellow et al., 2014), which draws garments.

#include <cmath>

#include <dlpar/dlpar.hpp>
#include <dlpar/images.hpp>
#include <dlpar/io.hpp>

#include "fashion_flags.hpp"

using namespace dlpar;

namespace {

// clang-format off
constexpr auto artist_net = Sequential{Input{32},
    Linear{Index{64} * 7 * 7}, Reshape{64, 7, 7}, BatchNorm{}, ReLU{},
    ConvTranspose2d{.channels = 32, .kernel = 4, .stride = 2, .padding = 1}, BatchNorm{}, ReLU{},
    ConvTranspose2d{.channels = 1, .kernel = 4, .stride = 2, .padding = 1}, Sigmoid{}};
constexpr auto critic_net = Sequential{Input{1, 28, 28},
    Conv2d{.channels = 32, .kernel = 4, .stride = 2, .padding = 1}, LeakyReLU{0.2},
    Conv2d{.channels = 64, .kernel = 4, .stride = 2, .padding = 1}, GroupNorm{4}, LeakyReLU{0.2},
    Flatten{}, Linear{1}};
// clang-format on

/// The same on every worker.
Tensor<float> draw_noise(Index samples, Index step) {
  return Tensor<float>::uniform({samples, 32}, Random(1).fork(step));
}

/// 64 images, in eight rows.
void save_sheet(const std::string& path, const Tensor<float>& images) {
  constexpr Index side = Index{8} * 28;
  Tensor<std::uint8_t> sheet({1, side, side});
  for (Index y = 0; y < side; ++y) {
    for (Index x = 0; x < side; ++x)
      sheet(0, y, x) = static_cast<std::uint8_t>(
          std::lround(255 * images(y / 28 * 8 + x / 28, 0, y % 28, x % 28)));
  }
  io::save_png(path, sheet.view());
}

/// How far the mean of the `drawn` is from that of the `real`, for each pixel.
double distance_of_means(const Tensor<float>& drawn, const fashion::Images& real) {
  double sum = 0;
  for (Index y = 0; y < 28; ++y) {
    for (Index x = 0; x < 28; ++x) {
      double difference = 0;
      for (Index i = 0; i < 64; ++i)
        difference += drawn(i, 0, y, x) - real.inputs()(i % real.size(), 0, y, x) / 255.0;
      sum += std::abs(difference / 64);
    }
  }
  return sum / (28 * 28);
}

void run(const FashionFlags& flags) {
  const fashion::Images real = fashion::read_split(flags.data, io::Split::train);
  const std::string picture = flags.save.empty() ? "garments.png" : flags.save;
  io::require_writable(picture, 100'000);
  const Index batch = flags.batch;
  Tensor<float> is_real({2 * batch});
  std::fill_n(is_real.begin(), batch, 1);
  const auto all_real = is_real.view().slice(0, {0, batch});

  launch(flags.launch_options(), [&](Group& world) {
    const AdamW adam{.lr = 5e-4, .beta1 = 0.5, .weight_decay = 0};
    const auto options = flags.trainer_options<Cpu<float>>();
    auto artist = make_trainer<Cpu<float>>(flags.make_plan(), world, artist_net, OutputGradient{},
                                           adam, options);
    auto critic = make_trainer<Cpu<float>>(flags.make_plan(), world, critic_net,
                                           BCEWithLogitsLoss{}, adam, options);
    Tensor<float> both({2 * batch, 1, 28, 28});
    Metrics judged;
    for (Index step = 0; step < flags.steps; ++step) {
      const Tensor<float> noise = draw_noise(batch, step);
      const Tensor<float> fake = artist.forward(noise);
      for (Index i = 0; i < batch; ++i)
        real.read_input(Random(2).below(real.size(), step * batch + i),
                        std::span(both).subspan(i * 784, 784));
      std::copy(fake.begin(), fake.end(), both.begin() + fake.size());
      judged = critic.step(Batch{both, is_real});
      const Tensor<float> advice = critic.input_gradient(Batch{fake, all_real}, Mode::training);
      artist.step(Batch{noise, advice});
    }
    const Tensor<float> drawn = artist.predict(draw_noise(64, -1));
    if (world.rank() > 0) return;
    const double distance = distance_of_means(drawn, real);
    if (!std::isfinite(distance)) throw DivergenceError("the images are not finite");
    save_sheet(picture, drawn);
    print_json({{"loss", judged.loss()}, {"distance_of_means", distance}});
  });
}

}  // namespace

int main(int argc, char** argv) {
  return FashionFlags::main(argc, argv, "Trains a GAN that draws garments.",
                            "Write a PNG of its samples here; by default garments.png", run);
}
