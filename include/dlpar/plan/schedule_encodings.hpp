// Gist (Jain et al., 2018). A value is encoded after its last reader in the forward pass, and
// decoded before its first in the backward pass.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include <dlpar/plan/flight.hpp>
#include <dlpar/plan/program_writer.hpp>
#include <dlpar/plan/sharded_graph.hpp>

namespace dlpar::detail {

class EncodingScheduler {
 public:
  EncodingScheduler(const ShardedGraph& graph, ProgramWriter& out)
      : graph_(graph), out_(out), wanted_(graph.values.size()) {}

  /// Before each program.
  void restart() { wanted_.assign(wanted_.size(), Wanted::nothing); }

  void after_forward(Index n, Flight& flight, bool is_recomputed) {
    const ShardedGraph::Node& node = graph_.nodes[n];
    const bool is_lossy = graph_.strategy.circumstances.memory.lossy_bfloat16;
    const Needs& needs = flight.needs[n];
    const auto if_read = [&](bool reads, Wanted how = Wanted::values) {
      return is_recomputed                         ? Wanted::every_bit
             : reads && graph_.runs_backward(node) ? how
                                                   : Wanted::nothing;
    };
    wanted_[node.output] =
        if_read(needs.reads_output, node.can_keep_signs ? Wanted::signs : Wanted::values);
    for (Index k = 0; k < std::ssize(node.inputs); ++k) {
      Wanted& wanted = wanted_[node.inputs[k]];
      wanted = std::max(wanted, if_read(reads_input(needs, k)));
    }
    if (is_lossy && !graph_.values[node.output].is_narrow && if_read(true) == Wanted::values)
      encode(flight.saved[n], Encoding::bfloat16, needs.saved_activations);
    for (const Index input : node.inputs) {
      if (graph_.values[input].last_reader != n || graph_.values[input].is_narrow) continue;
      Waiting& value = flight.values[input];
      if (wanted_[input] == Wanted::signs)
        encode(value, Encoding::signs, value.whole.elements.size());
      // Tokens are among those that need no gradient.
      if (wanted_[input] == Wanted::values && is_lossy && graph_.values[input].needs_gradient)
        encode(value, Encoding::bfloat16, value.whole.elements.size());
    }
  }

  void before_backward(Index n, Flight& flight) {
    const ShardedGraph::Node& node = graph_.nodes[n];
    for (Index k = 0; k < std::ssize(node.inputs); ++k) {
      if (reads_input(flight.needs[n], k)) decode(flight.values[node.inputs[k]]);
    }
    if (flight.needs[n].reads_output) decode(flight.values[node.output]);
    decode(flight.saved[n]);
  }

 private:
  /// Of a value, by the backward pass.
  enum class Wanted : std::uint8_t { nothing, signs, values, every_bit };

  /// If it is encoded.
  void decode(Waiting& buffer) {
    if (!is_present(buffer.encoded)) return;
    const Operand whole = out_.allocate_like(buffer.whole);
    const Index count = whole.elements.size() - buffer.rest.elements.size();
    out_.emit({Operation::decode, static_cast<Index>(buffer.encoding), true})
        .reads(Role::input, buffer.encoded)
        .writes(Role::output, part_of(whole, 0, count));
    if (is_present(buffer.rest))
      out_.combine(Operation::copy, part_of(whole, count, buffer.rest.elements.size()),
                   buffer.rest);
    buffer = {whole};
  }

  /// Its first `count` elements.
  void encode(Waiting& buffer, Encoding encoding, Index count) {
    if (count == 0 || is_present(buffer.encoded)) return;
    buffer.encoding = encoding;
    buffer.encoded =
        out_.allocate(Role::encoded, buffer.whole.buffer, encoded_bytes(encoding, count));
    out_.emit({Operation::encode, static_cast<Index>(encoding)})
        .reads(Role::input, part_of(buffer.whole, 0, count))
        .writes(Role::output, buffer.encoded);
    const Index left = buffer.whole.elements.size() - count;
    if (left == 0) return;
    buffer.rest = out_.allocate(Role::scratch, 0, left);
    out_.combine(Operation::copy, buffer.rest, part_of(buffer.whole, count, left));
  }

  const ShardedGraph& graph_;
  ProgramWriter& out_;
  std::vector<Wanted> wanted_;  // for each value
};

}  // namespace dlpar::detail
