// Networks of the library's layers, for the formats that hold a network.
#pragma once

#include "support/draw_branches.hpp"

namespace dlpar::test {

/// The first has the layers that no draw gives.
inline Layers draw_library_network(Index seed) {
  Draw draw(seed);
  if (seed == 0) {
    return Layers(Sequential{Input{3, 9, 8}, Conv2d{4, {2, 3}, {2, 1}, {1, 2}, {1, 2}}, BatchNorm{},
                             ReLU6{}, PixelLinear{5}, SiLU{}, LayerScale{3}, MaxPool2d{3, 2, 1},
                             Reshape{5, 2, -1, 1}, LayerNorm{}, Flatten{}, Linear{4, false},
                             BatchNorm{}, GroupNorm{1}});
  }
  if (seed % 3 == 0) return draw_network<Cpu<double>>(draw, true, true);
  if (seed % 3 == 1) return draw_sequence_network<Cpu<double>>(draw);
  return draw_branching_network<Cpu<double>>(seed / 3, {.own_layers = false});
}

/// With biases, norms and statistics that are not as they start.
inline Trainer<Cpu<double>, double> stirred_trainer(Group& world, const Layers& layers) {
  const std::string output(std::string_view(layers.outputs()[0].name));
  Trainer<Cpu<double>, double> trainer(DataParallel<>{}, world, layers,
                                       Losses{LossOn{output, L1Loss{}}}, Sgd{}, {});
  for (const ParameterInfo& info : trainer.parameters().list()) {
    if (info.shape.rank() > 1) continue;
    auto values = Tensor<double>::uniform(info.shape, Random(info.name.size()));
    const bool is_offset =
        info.name.find("bias") != std::string::npos || info.name.ends_with("mean");
    for (double& value : values) value = (is_offset ? 0 : 1) + value / 4;
    trainer.parameters().set(info.name, values);
  }
  return trainer;
}

}  // namespace dlpar::test
