// Seeded networks with several inputs and outputs, shared weights, and layers that change shapes.
#pragma once

#include <vector>

#include "support/draw_sequences.hpp"

namespace dlpar::test {

/// a + t (b - a), for a layer of a user's with three inputs.
struct Lerp {
  static constexpr std::string_view name = "Lerp";
  static constexpr Divisible divisible = Divisible::channelwise;

  static constexpr Shape output_shape(const Shape& a, const Shape& b, const Shape& t) {
    if (a != b || a != t) throw ShapeError("its inputs differ");
    return a;
  }

  template <Backend B>
  struct Mixing final : Stage<B> {
    explicit Mixing(B& own) : backend(own) {}

    struct Forward {
      ConstValues<B> a, b, t;
      Values<B> y;
      DLPAR_HOST_DEVICE void operator()(Index i) const { y[i] = a[i] + t[i] * (b[i] - a[i]); }
    };
    struct Backward {
      ConstValues<B> a, b, t, dy;
      Values<B> da, db, dt;
      DLPAR_HOST_DEVICE void operator()(Index i) const {
        if (!da.empty()) da[i] = dy[i] * (1 - t[i]);
        if (!db.empty()) db[i] = dy[i] * t[i];
        if (!dt.empty()) dt[i] = dy[i] * (b[i] - a[i]);
      }
    };

    void forward(const Pass<B>& pass) override {
      backend.for_each(std::ssize(pass.output), Forward{pass.input, pass.other_inputs[0],
                                                        pass.other_inputs[1], pass.output});
    }
    void backward(const Pass<B>& pass) override {
      backend.for_each(
          std::ssize(pass.output_gradient),
          Backward{pass.input, pass.other_inputs[0], pass.other_inputs[1], pass.output_gradient,
                   pass.input_gradient, pass.other_gradients[0], pass.other_gradients[1]});
    }

    B& backend;
  };

  template <Backend B>
  std::unique_ptr<Stage<B>> make_stage(const StageSetup<B>& setup) const {
    return std::make_unique<Mixing<B>>(setup.backend);
  }
};

struct Softsign {
  template <std::floating_point T>
  DLPAR_HOST_DEVICE T operator()(T x) const {
    return x / (1 + std::abs(x));
  }
};

struct SlopeOfSoftsign {
  template <std::floating_point T>
  DLPAR_HOST_DEVICE T operator()(T x) const {
    return 1 / ((1 + std::abs(x)) * (1 + std::abs(x)));
  }
};

struct BranchingWishes {
  bool own_layers = true;
  bool shared_statistics = true;
};

/// From an image to one of `width` channels. A seed gives the same each time, so it can be shared.
struct DrawnTower {
  Index seed;
  Index width;
  BranchingWishes wishes;

  template <class W>
  Node wire(const W& w, const Node& input) const {
    Draw draw(seed);
    Node x = w.add("stem", Conv2d{width, 3, 1, 1}, input);
    for (Index i = draw.between(1, 4); i > 0; --i)
      x = w.add(i, Step{draw.between(0, 1 << 20), wishes}, x);
    return w.add("end", Conv2d{width, 1}, x);
  }

 private:
  struct Step {
    Index seed;
    BranchingWishes wishes;

    template <class W>
    Node wire(const W& w, const Node& x) const {
      Draw draw(seed);
      const Index channels = x.shape[0];
      const auto pair = [&](Index least, Index most) {
        return Size2{draw.between(least, most), draw.between(least, most)};
      };
      const Index kind = draw.between(x.shape.elements() > 400 ? 2 : 0, wishes.own_layers ? 10 : 8);
      if (kind == 0) {
        const Size2 stride = pair(1, 2);
        const Index groups = draw.one_in(2) ? 1 : std::gcd(channels, draw.between(2, 6));
        return w.add(ConvTranspose2d{groups * draw.between(1, 3),
                                     pair(2, 4),
                                     stride,
                                     draw.between(0, 1),
                                     {stride.height - 1, 0},
                                     pair(1, 2),
                                     groups,
                                     draw.one_in(2)},
                     x);
      }
      if (kind == 1) {
        const auto mode = static_cast<UpsampleMode>(draw.between(0, 1));
        return w.add(Upsample{pair(1, 3), mode, mode == UpsampleMode::bilinear && draw.one_in(2),
                              draw.one_in(2) ? pair(3, 9) : 0},
                     x);
      }
      if (kind == 2)
        return w.add(LeakyReLU{0.2},
                     w.add(GroupNorm{std::gcd(channels, draw.between(1, 6)), 0.1}, x));
      if (kind == 3)
        return w.add(LeakyReLU{},
                     w.add(BatchNorm{.frozen = !wishes.shared_statistics, .eps = 0.1}, x));
      if (kind == 4)
        return w.multiply(x, w.add(Sigmoid{}, w.add(Linear{channels}, w.add(GlobalAvgPool{}, x))));
      if (kind == 5)
        return draw.one_in(2) ? w.multiply(w.add(Conv2d{1, 1}, x), x)
                              : w.sum(x, w.add(Conv2d{1, 1}, x));
      if (kind == 6) return w.multiply(x, w.add(Dropout{0.2}, w.add(Tanh{}, x)));
      if (kind == 7) {
        const Index axis = draw.between(0, 2);
        return x.shape[static_cast<int>(axis)] > 3 ? w.add(Slice{draw.between(0, 1), -1, axis}, x)
                                                   : x;
      }
      if (kind == 8) return w.add(Reshape{-1, x.shape[2], x.shape[1]}, x);
      if (kind == 9) return w.add(Elementwise{Softsign{}, SlopeOfSoftsign{}}, x);
      return w.add(Lerp{}, x, w.add(Conv2d{channels, 1}, x), w.add(Sigmoid{}, x));
    }
  };
};

/// Two images, a signal and some tokens give a class for each pixel, some tags and some numbers.
struct DrawnBranches {
  Index seed;
  BranchingWishes wishes;

  Inputs inputs() const {
    Draw draw(-seed);
    const Shape image{draw.between(1, 3), draw.between(3, 6), draw.between(3, 6)};
    return {{"left", image}, {"signal", {2, draw.between(5, 9)}}, {"words", {4}}, {"right", image}};
  }

  template <class W>
  Node wire(const W& w, const Node& packed) const {
    Draw draw(seed);
    w.add(inputs(), packed);
    const Index width = draw.between(2, 7);
    const Shared tower{"tower", DrawnTower{seed + 1, width, wishes}};
    const Node left = w.add(tower, w.input("left"));
    const Node right = w.add(tower, w.input("right"));

    Node signal =
        w.add("along", Conv1d{3, 3, draw.between(1, 2), 1, draw.between(1, 2)}, w.input("signal"));
    if (draw.one_in(2))
      signal = w.add("back", ConvTranspose1d{2, 3, 2, 1, 1}, w.add(ReLU{}, signal));
    const Shared embed{"embed", Embedding{7, width, 0.5}};
    const Node tokens = w.input("words");
    Node words = w.add(embed, tokens);
    if (draw.one_in(2)) words = w.add("gru", Gru{.features = width, .padding_token = 0}, words);
    if (draw.one_in(2))
      words = w.multiply(words, w.add(Slice{0, 1}, w.add(embed, w.add(Slice{1, 3}, tokens))));
    words = draw.one_in(2) ? w.add(MeanOverTokens{0}, words)
                           : w.add(GlobalAvgPool{},
                                   w.add("text", Conv1d{width, 2}, w.add(Transpose{}, words)));

    const Shared mix{"mix", Sequential{Linear{width}, Tanh{}, LayerScale{0.7}}};
    Node flat = w.sum(w.add(mix, w.add(GlobalAvgPool{}, right)), w.add(mix, w.add(mix, words)));
    flat = w.concatenate(flat, w.add(Flatten{}, w.add(Transpose{}, signal)));
    const Node pixels =
        w.add("pixels", Conv2d{3, 1}, draw.one_in(2) ? w.sum(left, right) : w.sum(left, words));
    const Node tags = w.add("tags", Linear{2}, flat);
    return w.outputs(
        {{"pixels", pixels}, {"tags", tags}, {"numbers", w.add("numbers", Linear{3}, flat)}});
  }
};

/// A third of them have one input, and a class for each pixel.
template <detail::BackendOrNone B>
detail::GraphBuilder<B> draw_branching_network(Index seed, const BranchingWishes& wishes = {}) {
  const DrawnBranches drawn{seed, wishes};
  detail::GraphBuilder<B> layers(seed % 3 == 0 ? Shape{2, 4, 5} : drawn.inputs().shape());
  seed % 3 == 0 ? layers.add(PartName{}, DrawnTower{seed, 3, wishes})
                : layers.add(PartName{}, drawn);
  return layers;
}

/// Whole numbers where the network needs them.
inline Tensor<double> random_inputs(const detail::Graph& graph, Index samples) {
  const auto given = random_samples(graph, samples);
  Tensor<double> inputs(given.inputs());
  const Index width = graph.input_shape().elements();
  for (Index i = 0; i < inputs.size() && graph.vocabulary() == 0; ++i) {
    for (const detail::IntegerRun& run : graph.integer_inputs()) {
      if (i % width >= run.elements.begin && i % width < run.elements.end)
        inputs.data()[i] = static_cast<double>(Random(4).below(run.bound, i));
    }
  }
  return inputs;
}

/// For the pixels, some of which are ignored, and then for any tags and numbers.
inline Tensor<double> random_targets(const detail::Graph& graph, Index samples) {
  const Shape& image = graph.outputs()[0].shape;
  const Index pixels = detail::rows_in(image);
  const bool is_alone = graph.outputs().size() == 1;
  auto targets = Tensor<double>::uniform(
      (is_alone ? image.without_first() : Shape{pixels + 5}).batched(samples), Random(5));
  const Index width = targets.size() / samples;
  for (Index i = 0; i < targets.size(); ++i) {
    const Index label = Random(6).below(4, i);
    if (i % width < pixels + 2)
      targets.data()[i] = static_cast<double>(i % width >= pixels ? label % 2
                                              : label == 3        ? -100
                                                                  : label);
  }
  return targets;
}

/// All that a trainer can be asked.
template <Backend B, class Target, class Data>
Outcome observe(Trainer<B, Target> trainer, const Data& data, Index batch) {
  Outcome outcome;
  const auto note = [&](const Tensor<double>& values) {
    outcome.losses.insert(outcome.losses.end(), values.begin(), values.end());
  };
  trainer.fit(data, {.epochs = 2, .batch = batch},
              OnStep{[&](const Progress& now) { outcome.losses.push_back(now.last_step.loss()); }});
  note(trainer.forward(data));
  for (const Mode mode : {Mode::training, Mode::inference})
    note(trainer.input_gradient(data, mode));
  outcome.losses.push_back(trainer.evaluate(data, {.batch = 3}).loss());
  const std::string_view first = trainer.core().graph().outputs()[0].name;
  const Confusion confusion = trainer.confusion(data, {5, first});
  outcome.accuracy = static_cast<double>(confusion.count(0, 1));
  outcome.top_k_accuracy = static_cast<double>(confusion.hits(2));
  trainer.with_average([&] {
    outcome.predictions = trainer.predict(data, {.batch = 7});
    outcome.velocities = all_weights(trainer);
  });
  outcome.weights = all_weights(trainer);
  check_same_on_all_ranks(trainer.group(), outcome.losses);
  check_same_on_all_ranks(trainer.group(), outcome.velocities);
  check_same_on_all_ranks(trainer.group(), outcome.weights);
  return outcome;
}

template <Backend B>
Outcome run_branches(const BasicRun<B>& run, Group& world, const AnyPlan& plan) {
  const Tensor<double> inputs = random_inputs(run.layers, run.samples);
  const Tensor<double> targets = random_targets(run.layers, run.samples);
  const WithAverage rule{Sgd{0.03, 0.9, 1e-2}, 0.6};
  const SoftmaxCrossEntropy of_pixels{
      .label_smoothing = run.label_smoothing,
      .weight = run.logistic ? std::vector<double>{} : std::vector{0.3, 2.0, 1.1}};
  if (run.layers.outputs().size() == 1) {
    const Tensor<Index> labels(targets.view());
    return observe(Trainer<B>(plan, world, run.layers, of_pixels, rule, run.trainer_options()),
                   Batch{inputs, labels}, run.batch);
  }
  const Losses losses{LossOn{"pixels", of_pixels}, LossOn{"tags", BCEWithLogitsLoss{{2, 0.5}}, 0.7},
                      LossOn{"numbers", HuberLoss{0.5}}, LossOn{"numbers", L1Loss{}, 0.2},
                      LossOn{"numbers", OutputGradient{}, 0.01}};
  return observe(Trainer<B, double>(plan, world, run.layers, losses, rule, run.trainer_options()),
                 Batch{inputs, targets}, run.batch);
}

template <Backend B>
DrawnRun<B> draw_branching_run(Index seed, int most_ranks, const BranchingWishes& wishes = {}) {
  Draw draw(seed + 77);
  DrawnRun<B> drawn =
      draw_settings(draw, seed, draw_branching_network<B>(seed, wishes), most_ranks);
  drawn.run.samples = drawn.run.samples / 3 + 1;
  drawn.run.batch = drawn.run.batch / 3 + 1;
  drawn.run.parameters.lr_factors = {{"*", 0.5}, {"*end", 2}};
  drawn.run.script = &run_branches<B>;
  return drawn;
}

}  // namespace dlpar::test
