// Compares with values that fixtures/make_sequences.py computed.
#pragma once

#include <string>

#include <dlpar/io/formats/safetensors.hpp>

#include "support/training.hpp"

namespace dlpar::test {

template <class T = double>
Tensor<T> sequence_value(const std::string& name) {
  static const io::Safetensors file(DLPAR_FIXTURES "/sequence_values.safetensors");
  return file.read<T>(name);
}

inline constexpr Sgd sgd_of_sequence_values{.lr = 0.1};

/// Collective. The trainer has the weights that PyTorch started from.
template <class T>
void check_three_steps(const std::string& name, Trainer<Cpu<T>>& trainer, double tolerance) {
  INFO(name);
  const auto inputs = sequence_value<T>(name + "/inputs");
  const auto real_labels = sequence_value(name + "/labels");
  const Tensor<Index> labels(real_labels.view());
  CHECK(relative_error(trainer.predict(inputs), sequence_value(name + "/logits")) < tolerance);
  std::vector<double> losses(3);
  for (double& loss : losses) loss = trainer.step(Batch{inputs, labels}).loss();
  CHECK(relative_error(losses, sequence_value(name + "/losses")) < tolerance);
  CHECK(relative_error(trainer.predict(inputs), sequence_value(name + "/later_logits")) <
        tolerance);
}

}  // namespace dlpar::test
