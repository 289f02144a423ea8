// A communicator policy from outside the library: sums of floats travel as bfloat16, which halves
// the bytes. It keeps 8 bits of each number, so it does not give the one-worker answer.

#include <bit>
#include <cmath>
#include <cstdint>
#include <iostream>

#include <dlpar/dlpar.hpp>

using namespace dlpar;

namespace {

/// The upper half of a float, rounded to the nearest; ties go to even.
std::uint16_t narrow(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  if (std::isnan(value)) return static_cast<std::uint16_t>(bits >> 16 | 0x40);
  return static_cast<std::uint16_t>((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

float widen(std::uint16_t half) { return std::bit_cast<float>(std::uint32_t{half} << 16); }

struct Bfloat16Ring : Policy<Bfloat16Ring> {
  static constexpr std::string_view name = "bfloat16-ring";

  static void run(Group& group, const AllReduce& call) {
    if (!call.values.holds<float>() || !call.reduce.is_sum()) return Ring::delegate(group, call);
    const std::span<float> values = call.values.as<float>();
    const Buffer wire = group.scratch(call.values.count, NumberType::of<std::uint16_t>());
    const std::span<std::uint16_t> halves = wire.as<std::uint16_t>();
    const auto add = [](std::uint16_t a, std::uint16_t b) { return narrow(widen(a) + widen(b)); };

    std::transform(values.begin(), values.end(), halves.begin(), narrow);
    Ring::delegate(group, AllReduce{wire, Reduction::of<std::uint16_t>(add)});
    std::transform(halves.begin(), halves.end(), values.begin(), widen);
  }

  static constexpr Traffic cost(Collective collective, int ranks, Index bytes) {
    return Policy::cost(collective, ranks,
                        collective == Collective::all_reduce ? bytes / 2 : bytes);
  }
};

/// Whether the first of 64 numbers is greater than the second.
ArrayDataset<float, Index> make_data() {
  auto inputs = Tensor<float>::uniform({4000, 64}, Random(1));
  Tensor<Index> labels({4000});
  for (Index i = 0; i < 4000; ++i) labels(i) = inputs(i, 0) > inputs(i, 1) ? 1 : 0;
  return {std::move(inputs), std::move(labels)};
}

template <Communicator C>
void train(Group& world, const ArrayDataset<float, Index>& data) {
  constexpr auto net = Sequential{Input{64}, Linear{128}, ReLU{}, Linear{2}};
  auto trainer = make_trainer<DataParallel<C>, Cpu<float>>(world, net, SoftmaxCrossEntropy{},
                                                           Sgd{.lr = 0.05, .momentum = 0.9});
  const Traffic before = world.sent();
  trainer.fit(data.slice({0, 3000}), {.epochs = 10});
  const Traffic sent = world.sent() - before;
  const double accuracy = trainer.evaluate(data.slice({3000, 4000})).accuracy();
  if (world.rank() != 0) return;
  std::cout << C::name << ": accuracy " << accuracy << ", " << sent.bytes << " bytes sent\n";
}

}  // namespace

int main() {
  const CommunicatorCheck check = check_communicator<Bfloat16Ring>({.tolerance = 0.03});
  if (!check) throw Error(check.problem);

  const auto data = make_data();
  launch({.workers = 3}, [&](Group& world) {
    train<Ring>(world, data);
    train<Bfloat16Ring>(world, data);
  });
}
