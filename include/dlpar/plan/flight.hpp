#pragma once

#include <vector>

#include <dlpar/backend/encoding.hpp>
#include <dlpar/plan/program.hpp>

namespace dlpar::detail {

/// A buffer that waits for the backward pass. While its start is encoded, `whole` has only a size.
struct Waiting {
  Operand whole = {};
  Operand encoded = {};
  Encoding encoding = {};
  Operand rest = {};  ///< A copy of what follows the encoded part.
};

/// In the backward pass.
inline bool reads_input(const Needs& needs, Index which) {
  return which == 0 ? needs.reads_input : needs.reads_other_inputs;
}

/// The present buffers of a micro-batch that is under way.
struct Flight {
  Index first_stage = 0;  ///< Of those that it uses at each node.
  MicroBatch samples = {};
  Operand places = {};
  // For each value.
  std::vector<Waiting> values = {};
  std::vector<Operand> gradients = {};
  // For each node.
  std::vector<Waiting> saved = {};
  std::vector<Needs> needs = {};
  /// For each parameter: a running statistic as the first forward pass found it.
  std::vector<Operand> statistics = {};
};

}  // namespace dlpar::detail
