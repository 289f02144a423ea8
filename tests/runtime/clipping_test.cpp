// Gradients whose squares overflow.

#include "support/training.hpp"

namespace test_of_runtime_clipping {

using namespace dlpar;
using namespace dlpar::test;

constexpr auto net = Sequential{Input{2}, Linear{3}};

template <class T>
double distance(const std::vector<T>& a, const std::vector<T>& b) {
  double sum = 0;
  for (std::size_t i = 0; i < a.size(); ++i) sum += std::pow(a[i] - b[i], 2);
  return std::sqrt(sum);
}

template <class T>
void check_clips(T input) {
  const ArrayDataset data{Tensor<T>({2, 2}, {input, 1, 2, 3}), Tensor<T>({2, 3})};
  for (const AnyPlan& plan : {AnyPlan(DataParallel<>{}), AnyPlan(ModelParallel<>{})}) {
    launch({.workers = 2}, [&](Group& world) {
      auto trainer = make_trainer<Cpu<T>>(plan, world, net, MeanSquaredError{}, Sgd{.lr = 0.1},
                                          {.gradients = {.clip_norm = 2}});
      const Tensor<T> w = trainer.parameters().get("0.weight");
      const double norm = std::hypot(w(0, 0), w(1, 0), w(2, 0)) / 3 * input * input;
      const std::vector<T> before = all_weights(trainer);
      trainer.step(data);
      CHECK(*trainer.gradient_norm() / norm == doctest::Approx(1));
      CHECK(distance(all_weights(trainer), before) == doctest::Approx(0.2));
    });
  }
}

TEST_CASE("a huge gradient is clipped to the limit") {
  check_clips(1e10F);
  check_clips(1e18F);
  check_clips(1e100);
}

TEST_CASE("LARS takes its usual step from a huge gradient") {
  on_one_worker([](Group& world) {
    auto trainer = make_trainer<DataParallel<>, Cpu<float>>(
        world, Sequential{Input{2}, Linear{3, false}}, MeanSquaredError{}, Lars{.trust = 0.1});
    const std::vector<float> before = all_weights(trainer);
    trainer.step(ArrayDataset{Tensor<float>({1, 2}, {1e11F, 1}), Tensor<float>({1, 3})});
    CHECK(relative_error(all_weights(trainer), before) == doctest::Approx(0.1));
  });
}

}  // namespace test_of_runtime_clipping
