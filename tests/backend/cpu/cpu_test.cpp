#include <cstdlib>
#include <stdexcept>
#include <thread>

#include "backend/cpu/kernel_sets.hpp"
#include "backend/cpu/reference.hpp"
#include "support/check.hpp"

namespace test_of_cpu_cpu {

using namespace dlpar;
using namespace dlpar::test;

static_assert(Backend<Cpu<float>> && Backend<Cpu<double>>);

TEST_CASE_TEMPLATE("property: pooling matches the definition", T, float, double) {
  for (Index seed = 0; seed < 150; ++seed) {
    Draw draw(seed);
    const Size2 kernel =
        draw.one_in(2) ? draw.between(2, 3) : Size2{draw.between(1, 4), draw.between(1, 4)};
    const detail::Window window{
        kernel,
        draw.one_in(2) ? kernel : Size2{draw.between(1, 5), draw.between(1, 3)},
        {draw.between(0, kernel.height / 2), draw.between(0, kernel.width / 2)}};
    const detail::PoolProblem problem{
        seed % 3 == 0 ? detail::PoolProblem::Kind::average : detail::PoolProblem::Kind::max,
        {draw.between(4, 12), draw.between(4, 12)},
        draw.between(1, 40),
        window};
    const Size2 size = window.output(problem.image);
    const Index samples = draw.between(0, 3);
    Exact input = Exact::uniform(
        {samples, problem.image.height, problem.image.width, problem.channels}, draw.fork());
    for (double& value : input) value = std::round(4 * value);  // for ties
    const Exact gradient =
        Exact::uniform({samples, size.height, size.width, problem.channels}, draw.fork());
    const Pooled exact = reference_pool(problem, input, gradient);

    for (const KernelSet<T>& set : kernel_sets<T>()) {
      INFO("seed ", seed, ", ", set.name);
      Cpu<T> cpu({.threads = seed % 5 == 0 ? 2 : 1});
      cpu.context().kernels = set.table;
      const typename Cpu<T>::Pooling pooling(cpu, problem);
      const Tensor<T> x(input.view());
      Tensor<T> dy(gradient.view());
      auto y = poisoned<T>(dy.size());
      auto dx = poisoned<T>(x.size());
      auto saved = poisoned<T>(pooling.prepare(samples, Mode::training).saved);
      pooling.forward({samples, x, y, saved});
      pooling.backward({samples, {}, {}, saved, {}, dy, dx});
      CHECK(relative_error(y, exact.output) < tolerance<T>);
      CHECK(relative_error(dx, exact.input_gradient) < tolerance<T>);
    }
  }
}

TEST_CASE("property: transposing") {
  Cpu<float> cpu;
  for (Index rows = 1; rows < 11; ++rows) {
    for (const Index columns : {1, 3, 4, 9, 300}) {
      const auto from = Tensor<float>::uniform({2, rows, columns}, Random(rows));
      Tensor<float> to({2, columns, rows});
      cpu.transpose(2, rows, columns, from, to);
      CHECK(to == Tensor<float>(from.view().transpose(1, 2)));
    }
  }
}

TEST_CASE("DLPAR_ISA forces an instruction set, and an unsupported one is an error") {
  const char* const given = std::getenv("DLPAR_ISA");
  const std::string original = given == nullptr ? "" : given;
  for (const Isa isa : supported_isas()) {
    setenv("DLPAR_ISA", std::string(name_of(isa)).c_str(), 1);
    CHECK(Cpu<float>().isa() == isa);
  }
  const Isa foreign = supported_isas().back() == Isa::neon ? Isa::avx2 : Isa::neon;
  for (const std::string& name : {std::string(name_of(foreign)), std::string("sse9")}) {
    setenv("DLPAR_ISA", name.c_str(), 1);
    check_throws<Error>([] { Cpu<float>(); }, {"DLPAR_ISA=", name, "choose from portable"});
  }
  CHECK(Cpu<float>({.isa = Isa::portable}).isa() == Isa::portable);
  check_throws<Error>([&] { Cpu<float>({.isa = foreign}); }, {name_of(foreign), "not supported"});
  setenv("DLPAR_ISA", "", 1);
  CHECK(Cpu<float>().isa() == supported_isas().back());
  setenv("DLPAR_ISA", original.c_str(), 1);
}

TEST_CASE("a team shares out the work, and passes on a helper's exception") {
  detail::Team team(3);
  std::vector<std::thread::id> owners(3);
  std::vector<int> visits(10);
  const auto visit = [&](Range items, int thread) {
    owners[thread] = std::this_thread::get_id();
    team.split(items.size(), [&](Range inner, int) {
      for (Index i = inner.begin; i < inner.end; ++i) ++visits[items.begin + i];
    });
  };
  team.split(10, visit);
  CHECK((owners[0] != owners[1] && owners[1] != owners[2]));
  check_throws<std::logic_error>(
      [&] {
        team.split(3, [](Range, int thread) {
          if (thread == 2) throw std::logic_error("from the helper");
        });
      },
      {"from the helper"});
  team.split(10, visit);
  CHECK(visits == std::vector(10, 2));
  check_throws<Error>([] { Cpu<float>({.threads = 0}); }, {"threads"});
}

}  // namespace test_of_cpu_cpu
