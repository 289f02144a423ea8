// A layer, a loss, an optimizer, a dataset and a callback, all written outside the library. They
// learn whether the first of four tokens is odd.

#include <cmath>
#include <iostream>

#include <dlpar/dlpar.hpp>

using namespace dlpar;

namespace {

template <Backend B>
struct EmbeddingStage final : Stage<B> {
  explicit EmbeddingStage(const StageSetup<B>& setup, Index row_width)
      : backend(setup.backend), table(setup.parameters[0]), width(row_width) {}

  void forward(const Pass<B>& pass) override {
    backend.for_each_cell({1, std::ssize(pass.input), width},
                          Look{pass.input, table.values, pass.output, width});
  }

  void backward(const Pass<B>& pass) override {
    backend.for_each(width, Collect{pass.input, pass.output_gradient, table.gradient, width});
  }

  struct Look {
    ConstValues<B> tokens, rows;
    Values<B> y;
    Index width;
    DLPAR_HOST_DEVICE void operator()(Cell c) const {
      y[c.index] = rows[static_cast<Index>(tokens[c.row]) * width + c.column];
    }
  };

  /// One column. Tokens repeat, so they are taken in turn.
  struct Collect {
    ConstValues<B> tokens, dy;
    Values<B> gradient;
    Index width;
    DLPAR_HOST_DEVICE void operator()(Index column) const {
      for (Index i = column; i < std::ssize(gradient); i += width) gradient[i] = 0;
      for (Index i = 0; i < std::ssize(tokens); ++i)
        gradient[static_cast<Index>(tokens[i]) * width + column] += dy[i * width + column];
    }
  };

  B& backend;
  const Parameter<B>& table;
  Index width;
};

struct Embedding {
  static constexpr std::string_view name = "Embedding";
  Index tokens = 0;
  Index width = 0;

  constexpr Index integer_inputs() const { return tokens; }

  constexpr Shape output_shape(const Shape& input) const {
    if (input.rank() != 1) throw ShapeError("it needs a row of tokens");
    return {input[0], width};
  }

  constexpr std::vector<ParameterSpec> parameters(const Shape& /*input*/) const {
    return {{.name = "weight", .shape = {tokens, width}, .fan_in = 1}};
  }

  template <Backend B>
  std::unique_ptr<Stage<B>> make_stage(const StageSetup<B>& setup) const {
    return std::make_unique<EmbeddingStage<B>>(setup, width);
  }
};

struct Hinge {
  template <class Scalar>
  using Target = Scalar;  // -1 or 1

  static Shape target_shape(const Shape& output) {
    if (output != Shape{1}) throw ShapeError("Hinge needs one output");
    return {};
  }

  template <Backend B>
  void evaluate(B& backend, const LossPass<B, typename B::Scalar>& pass) const {
    backend.for_each(pass.samples, [=](Index n) {
      const auto margin = pass.targets[n] * pass.output[n];
      pass.losses[n] = margin > 1 ? 0 : 1 - margin;
      pass.ranks[n] = margin > 0 ? 0 : 1;
      if (!pass.gradient.empty()) pass.gradient[n] = margin > 1 ? 0 : -pass.scale * pass.targets[n];
    });
  }
};

struct Adagrad {
  static constexpr std::string_view name = "Adagrad";
  double lr = 0.1;

  static constexpr int state_count() { return 1; }

  template <Backend B>
  void update(B& backend, const Update<B>& piece) const {
    using T = typename B::Scalar;
    const auto rate = static_cast<T>(lr * piece.lr_factor);
    backend.for_each(std::ssize(piece.weights), [=](Index i) {
      piece.state[0][i] += piece.gradient[i] * piece.gradient[i];
      piece.weights[i] -= rate * piece.gradient[i] / std::sqrt(piece.state[0][i] + T(1e-8));
    });
  }
};

struct Sentences {
  Index count = 0;
  Random random;

  Index size() const { return count; }
  static Shape input_shape() { return {4}; }
  static Shape target_shape() { return {}; }
  Index token(Index sample, Index place) const { return random.fork(sample).below(50, place); }

  template <std::floating_point T>
  void read_input(Index sample, std::span<T> tokens) const {
    for (Index i = 0; i < std::ssize(tokens); ++i) tokens[i] = static_cast<T>(token(sample, i));
  }

  template <std::floating_point T>
  void read_target(Index sample, std::span<T> target) const {
    target[0] = token(sample, 0) % 2 == 1 ? 1 : -1;
  }
};

struct StopWhenPerfect {
  static Control on_epoch(const Progress& progress) {
    return progress.this_epoch.accuracy() == 1 ? Control::stop : Control::proceed;
  }
};

void run() {
  const GradientCheck check = check_layer(Embedding{.tokens = 5, .width = 3}, {4});
  if (!check) throw Error(check.worst);

  constexpr auto net =
      Sequential{Input{4}, Embedding{50, 8}, LayerNorm{}, Flatten{}, Linear{16}, GELU{}, Linear{1}};
  launch({.workers = 2}, [&](Group& world) {
    auto trainer = make_trainer<Hybrid<>, Cpu<double>>(world, net, Hinge{}, Adagrad{});
    const Progress done =
        trainer.fit(Sentences{2000, Random(1)}, {.epochs = 20, .batch = 50}, StopWhenPerfect{});
    const double accuracy = trainer.evaluate(Sentences{500, Random(2)}).accuracy();
    if (world.rank() == 0)
      std::cout << "accuracy " << accuracy << " after " << done.epoch << " epochs\n";
  });
}

}  // namespace

int main() try { run(); } catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
