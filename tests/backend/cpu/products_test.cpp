#include <array>
#include <atomic>

#include <dlpar/backend/cpu/gemm.hpp>

#include "backend/cpu/kernel_sets.hpp"
#include "backend/cpu/reference.hpp"
#include "support/check.hpp"

namespace test_of_cpu_products {

using namespace dlpar;
using namespace dlpar::test;

Exact reference_product(TensorView<const double> a, TensorView<const double> b) {
  Exact c({a.shape()[0], b.shape()[1]});
  for (Index i = 0; i < a.shape()[0]; ++i) {
    for (Index j = 0; j < b.shape()[1]; ++j) {
      for (Index k = 0; k < a.shape()[1]; ++k) c(i, j) += a(i, k) * b(k, j);
    }
  }
  return c;
}

/// Mostly small, sometimes beyond one block.
Index draw_size(Draw& draw) { return draw.between(0, draw.one_in(4) ? 420 : 40); }

/// A copy of `values` that is row-major, column-major or has gaps on both axes.
template <class T>
struct Strided {
  Strided(const Exact& values, Index style)
      : rows(values.shape()[0]),
        columns(values.shape()[1]),
        memory(poisoned<T>(2 * (rows + 1) * (columns + 1))),
        view(
            memory.data(), values.shape(),
            std::array{Strides{columns, 1}, Strides{1, rows}, Strides{2 * columns + 1, 2}}[style]) {
    view.for_each([next = values.begin()](T& value) mutable { value = static_cast<T>(*next++); });
  }

  Index rows;
  Index columns;
  Tensor<T> memory;
  TensorView<T> view;
};

template <class T>
class CollectingSink final : public detail::GradientSink<Cpu<T>> {
 public:
  CollectingSink(Tensor<T>& weight, Tensor<T>& gradient) : weight_(weight), gradient_(gradient) {}

  /// Spoils the weights, which the layer must no longer need.
  void apply(Index offset, std::span<T> piece) override {
    std::copy(piece.begin(), piece.end(), gradient_.begin() + offset);
    std::fill_n(weight_.begin() + offset, piece.size(), std::numeric_limits<T>::quiet_NaN());
    elements += std::ssize(piece);
  }
  std::span<const T> worth_prefetching(int /*which*/) const override { return gradient_; }

  std::atomic<Index> elements = 0;

 private:
  Tensor<T>& weight_;
  Tensor<T>& gradient_;
};

TEST_CASE_TEMPLATE("property: gemm matches the definition for any strides", T, float, double) {
  for (Index seed = 0; seed < 60; ++seed) {
    Draw draw(seed);
    const Index rows = draw_size(draw);
    const Index columns = seed == 0 ? 1100 : draw_size(draw);
    const Index depth = draw_size(draw);
    const Exact a = Exact::uniform({rows, depth}, draw.fork());
    const Exact b = Exact::uniform({depth, columns}, draw.fork());
    const Exact c = Exact::uniform({rows, columns}, draw.fork());
    const double alpha = draw.one_in(2) ? 1 : -0.5;
    const double beta = 0.5 * static_cast<double>(draw.between(0, 2));
    Exact expected = reference_product(a.view(), b.view());
    for (Index i = 0; i < c.size(); ++i) {
      expected.data()[i] = alpha * expected.data()[i] + beta * c.data()[i];
    }

    for (const KernelSet<T>& set : kernel_sets<T>()) {
      INFO("seed ", seed, ", ", set.name);
      detail::cpu::Context<T> context({.threads = seed % 3 == 0 ? 3 : 1});
      context.kernels = set.table;
      const Strided<T> left(a, draw.between(0, 2));
      const Strided<T> right(b, draw.between(0, 2));
      const Strided<T> result(c, draw.between(0, 2));
      if (beta == 0) result.view.for_each([](T& value) { value = NAN; });
      detail::cpu::gemm<T>(context, left.view, right.view, result.view, T(alpha), T(beta));
      CHECK(relative_error(Exact(result.view), expected) < tolerance<T>);
    }
  }
}

TEST_CASE_TEMPLATE("gemm names what does not fit", T, float, long double) {
  Tensor<T> a({2, 2}, {1, 2, 3, 4});
  CHECK(gemm(a, a.view().transpose()) == Tensor<T>({2, 2}, {5, 11, 11, 25}));
  check_throws<ShapeError>([&] { gemm(a, Tensor<T>({3, 2})); }, {"gemm", "[2, 2]", "[3, 2]"});
  check_throws<ShapeError>([&] { gemm(a, a, Tensor<T>({2, 3})); }, {"[2, 2]", "[2, 3]"});
  check_throws<Error>([&] { gemm(a, a, a); }, {"must not be"});
}

template <class T, class Operation>
void check_linear(ParameterRole role) {
  const bool of_tokens = role == ParameterRole::token_weight;
  for (Index seed = 0; seed < (of_tokens ? 40 : 60); ++seed) {
    Draw draw(seed);
    const Index samples = draw_size(draw) + (of_tokens && seed % 3 == 1 ? 513 : 0);
    const detail::LinearProblem problem{1 + draw_size(draw), draw_size(draw),
                                        std::same_as<T, double> && !of_tokens && draw.one_in(2)};
    const Exact input = Exact::uniform({samples, problem.inputs}, draw.fork());
    const Exact weight = Exact::uniform({problem.outputs, problem.inputs}, draw.fork());
    const Exact bias = Exact::uniform({problem.outputs}, draw.fork());
    const Exact gradient = Exact::uniform({samples, problem.outputs}, draw.fork());

    Exact output = reference_product(input.view(), weight.view().transpose());
    Exact passed = gradient;
    Exact bias_gradient(bias.shape());
    for (Index i = 0; i < output.size(); ++i) {
      output.data()[i] += bias(i % problem.outputs);
      if (problem.relu && output.data()[i] <= 0) output.data()[i] = passed.data()[i] = 0;
      bias_gradient(i % problem.outputs) += passed.data()[i];
    }
    const Exact input_gradient = reference_product(passed.view(), weight.view());
    const Exact weight_gradient =
        packed<double>(reference_product(passed.view().transpose(), input.view()), role);

    for (const KernelSet<T>& set : kernel_sets<T>()) {
      INFO("seed ", seed, ", ", set.name);
      Cpu<T> cpu({.threads = seed % 3 == 0 ? 3 : 1});
      cpu.context().kernels = set.table;
      Operation linear(cpu, problem);
      const Needs needs = linear.prepare(samples, Mode::training);
      const Tensor<T> x(input.view());
      const Tensor<T> b(bias.view());
      Tensor<T> dy(gradient.view());
      auto w = packed<T>(weight, role);
      auto y = poisoned<T>(dy.size());
      auto scratch = poisoned<T>(needs.forward_scratch);
      linear.forward({samples, x, y, {}, scratch}, {w, b});
      CHECK(relative_error(y, output) < tolerance<T>);

      auto dx = poisoned<T>(x.size());
      auto dw = poisoned<T>(w.size());
      auto db = poisoned<T>(b.size());
      scratch = poisoned<T>(needs.backward_scratch);
      CollectingSink<T> sink(w, dw);
      const bool streams = seed % 2 == 0;
      linear.backward({samples, x, y, {}, scratch, dy, dx},
                      {w, b, streams ? std::span<T>{} : dw, db, streams ? &sink : nullptr});
      CHECK(relative_error(dx, input_gradient) < tolerance<T>);
      CHECK(relative_error(dw, weight_gradient) < tolerance<T>);
      CHECK(relative_error(db, bias_gradient) < tolerance<T>);
      CHECK(sink.elements == (streams ? w.size() : 0));
    }
  }
}

TEST_CASE_TEMPLATE("property: a linear layer matches the definition", T, float, double) {
  check_linear<T, typename Cpu<T>::Linear>(ParameterRole::linear_weight);
  check_linear<T, typename Cpu<T>::TokenLinear>(ParameterRole::token_weight);
}

}  // namespace test_of_cpu_products
