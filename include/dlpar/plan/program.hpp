// What one rank does with one batch: instructions in order, each with its lane and with the buffers
// that it reads and writes. The executor runs it, and the simulator prices it.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include <dlpar/comm/transport/address.hpp>
#include <dlpar/graph/stage.hpp>
#include <dlpar/plan/micro_batch.hpp>
#include <dlpar/plan/purpose.hpp>

namespace dlpar::detail {

enum class Operation : std::uint8_t {
  // On the batch.
  meet,           ///< A rank that is in another call shows here.
  count_targets,  ///< Those of the whole batch that a loss for each token counts.
  load_inputs,
  load_targets,
  gather_targets,
  list_places,
  loss,
  read_metrics,
  read_outputs,
  send_receive,  ///< With a neighbour in a pipeline, whose segment is the subject.
  // On a node.
  compute,
  all_gather,
  reduce_scatter,
  all_to_all,
  slice,
  pad,
  // On two buffers.
  copy,
  add,
  add_narrow,
  encode,
  decode,
  // On a cadence, a bucket or a parameter.
  gather_weights,
  begin_update,
  measure_norms,
  push,
  push_sums,  ///< Of a parameter's chunks, to the ranks that serve it.
  pull,
  sum_copies,  ///< The gradients of a weight that several segments have.
  update,
  end_step,
  /// For the background lane, up to an instruction.
  wait
};

/// What an operand is to its instruction.
enum class Role : std::uint8_t {
  input,
  output,
  input_gradient,
  output_gradient,
  saved,
  scratch,
  places,
  targets,
  results,
  encoded,   ///< Bytes that stand for activations until the backward pass.
  weights,   ///< Of a parameter, in place of those in the store.
  gradient,  ///< Of a parameter or a bucket.
  sum,       ///< Of a gradient's earlier terms. The stage adds to it, piece by piece.
  streamed   ///< Likewise, or empty. The stage applies each piece to the weights.
};

/// With `none`, an instruction may look at a buffer's size, but the memory may be another's.
enum class Access : std::uint8_t { none, read, write, add };

struct Operand {
  static constexpr Index absent = -1;

  Index buffer = absent;
  Range elements = {};
  Role role = Role::input;
  Access access = Access::read;
  Index slot = 0;  ///< Which input, or which of the graph's parameters.
};

struct Instruction {
  Operation operation;
  Index subject = 0;
  bool is_backward = false;
  Lane lane = Lane::main;
  Index pass = MicroBatch::whole;
  Workload workload = {};
  Range operands = {};
  Index stage = 0;  ///< Tells apart a node's passes that are under way at once.
};

/// Of the arena. It lives from the first instruction that uses it to the last.
struct ProgramBuffer {
  Role role;  ///< Of its first use, which decides the type of its elements.
  Index subject;
  Index pass;
  Index count;
};

/// Instructions that run for each of some equal micro-batches; in a pipeline, for one way of one.
struct Section {
  Range instructions;
  Range samples = {};  ///< Of the first. None, before and after all micro-batches.
  Index times = 1;
};

struct Program {
  std::span<const Operand> operands_of(const Instruction& instruction) const {
    return std::span(operands).subspan(instruction.operands.begin, instruction.operands.size());
  }

  /// An absent one, if it has none such.
  Operand find(const Instruction& instruction, Role role, Index slot = 0) const {
    for (const Operand& operand : operands_of(instruction)) {
      if (operand.role == role && operand.slot == slot) return operand;
    }
    return {};
  }

  MicroBatch micro_batch(const Section& section, Index repetition = 0) const {
    const Index shift = repetition * section.samples.size();
    return {{section.samples.begin + shift, section.samples.end + shift}, mesh, scheme, chunk};
  }

  Index element_bytes(const ProgramBuffer& buffer) const {
    if (buffer.role == Role::places) return sizeof(Index);
    return buffer.role == Role::targets || buffer.role == Role::encoded ? 1 : scalar_bytes;
  }

  Purpose purpose = Purpose::train;
  Index batch = 0;
  Index tokens = 0;  ///< If positive, it continues one sample by so many.
  Index chunk = 0;   ///< If positive, it is reproducible, and a chunk has so many samples.
  Mesh mesh;
  Scheme scheme = Scheme::all_at_once;
  Index scalar_bytes = 0;
  std::vector<Section> sections;
  std::vector<Instruction> instructions;
  std::vector<Operand> operands;
  std::vector<ProgramBuffer> buffers;
};

}  // namespace dlpar::detail
