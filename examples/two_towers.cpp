// Says whether two images show the same kind of garment, and what the left one shows.

#include <dlpar/dlpar.hpp>
#include <dlpar/io.hpp>

#include "fashion_flags.hpp"

using namespace dlpar;

namespace {

// clang-format off
constexpr Shared tower{"tower", Sequential{
    Conv2d{16, 3}, LeakyReLU{}, MaxPool2d{2}, Conv2d{32, 3}, LeakyReLU{}, MaxPool2d{2},
    Flatten{}, Linear{64}, Tanh{}}};

struct TwoTowers {
  template <class W>
  constexpr Node wire(const W& w, const Node& /*all_inputs*/) const {
    const Node left = w.add(tower, w.input("left"));
    const Node right = w.add(tower, w.input("right"));
    return w.outputs({{"same", w.add("same", Linear{1}, w.multiply(left, right))},
                      {"kind", w.add("kind", Linear{10}, left)}});
  }
};

constexpr auto net = Sequential{Inputs{{"left", {1, 28, 28}}, {"right", {1, 28, 28}}}, TwoTowers{}};
// clang-format on

/// Each image with another, which for every second one is of its own class.
struct Pairs {
  explicit Pairs(fashion::Images all) : images(std::move(all)), same({images.size()}) {
    const auto labels = images.targets();
    for (Index i = 0; i < images.size(); ++i) {
      Index other = (i + 1) % images.size();
      while (i % 2 == 0 && labels(other) != labels(i)) other = (other + 1) % images.size();
      others.push_back(other);
      same(i) = labels(other) == labels(i) ? 1 : 0;
    }
  }

  NamedBatch data() const {
    return NamedBatch{{{"left", images}, {"right", Subset{images, others}}},
                      {{"same", same}, {"kind", images.targets()}}};
  }

  fashion::Images images;
  std::vector<Index> others;
  Tensor<float> same;
};

void run(const FashionFlags& flags) {
  const Pairs train(fashion::read_split(flags.data, io::Split::train));
  const Pairs test(fashion::read_split(flags.data, io::Split::test));
  launch(flags.launch_options(), [&](Group& world) {
    const Losses losses{LossOn{"same", BCEWithLogitsLoss{}},
                        LossOn{"kind", SoftmaxCrossEntropy{}, 0.5}};
    auto trainer = make_trainer<Cpu<float>>(flags.make_plan(), world, net, losses,
                                            WithAverage{AdamW{.lr = 2e-3}, 0.95},
                                            flags.trainer_options<Cpu<float>>());
    if (!flags.save.empty()) io::require_writable(trainer, flags.save);
    const Progress done =
        trainer.fit(train.data(), {.batch = flags.batch, .steps = flags.steps}, ProgressBar{});
    trainer.with_average([&] {
      const Metrics same = trainer.evaluate(test.data(), {.output = "same"});
      const Metrics kind = trainer.evaluate(test.data(), {.output = "kind"});
      if (!flags.save.empty()) io::save_model(trainer, flags.save);
      if (world.rank() > 0) return;
      print_json({{"loss", done.last_step.loss()},
                  {"same_accuracy", same.accuracy()},
                  {"kind_accuracy", kind.accuracy()}});
    });
  });
}

}  // namespace

int main(int argc, char** argv) {
  return FashionFlags::main(argc, argv,
                            "Trains two towers with shared weights on pairs of garments.",
                            "Write the model here", run);
}
