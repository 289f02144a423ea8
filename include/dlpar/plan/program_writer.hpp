// Appends to a program. It keeps the program's memory, so writing one again allocates nothing.
#pragma once

#include <dlpar/plan/program.hpp>

namespace dlpar::detail {

class ProgramWriter {
 public:
  /// In place of an instruction's number.
  static constexpr Index none = -1;

  explicit ProgramWriter(Program& program) : program_(program) {}

  void clear() {
    program_.sections.clear();
    program_.instructions.clear();
    program_.operands.clear();
    program_.buffers.clear();
    last_in_background_ = awaited_ = none;
  }

  void begin_section(Range samples = {}, Index times = 1) {
    const Index next = std::ssize(program_.instructions);
    program_.sections.push_back({{next, next}, samples, times});
    pass = MicroBatch::whole;
  }

  /// Returns all of a new buffer.
  Operand allocate(Role role, Index subject, Index count) {
    program_.buffers.push_back({role, subject, pass, count});
    return {std::ssize(program_.buffers) - 1, {0, count}};
  }

  Operand allocate_like(const Operand& model) {
    const ProgramBuffer buffer = program_.buffers[model.buffer];
    return allocate(buffer.role, buffer.subject, buffer.count);
  }

  /// Its operands follow.
  ProgramWriter& emit(Instruction instruction) {
    const Index next = std::ssize(program_.operands);
    instruction.operands = {next, next};
    instruction.pass = pass;
    if (instruction.lane == Lane::background)
      last_in_background_ = std::ssize(program_.instructions);
    program_.instructions.push_back(instruction);
    ++program_.sections.back().instructions.end;
    return *this;
  }

  ProgramWriter& uses(Role role, const Operand& operand, Access access, Index slot = 0) {
    program_.operands.push_back({operand.buffer, operand.elements, role, access, slot});
    ++program_.instructions.back().operands.end;
    return *this;
  }
  ProgramWriter& reads(Role role, const Operand& operand, Index slot = 0) {
    return uses(role, operand, Access::read, slot);
  }
  ProgramWriter& writes(Role role, const Operand& operand, Index slot = 0) {
    return uses(role, operand, Access::write, slot);
  }
  ProgramWriter& with_scratch(Index subject, Index count) {
    return count == 0 ? *this : writes(Role::scratch, allocate(Role::scratch, subject, count));
  }

  void combine(Operation copy_or_add, const Operand& to, const Operand& from,
               Lane lane = Lane::main) {
    emit({.operation = copy_or_add, .lane = lane})
        .reads(Role::input, from)
        .writes(Role::output, to);
  }

  Index last_in_background() const { return last_in_background_; }

  /// The background lane runs in order, so this also waits for all before `instruction`.
  void wait_for(Index instruction) {
    if (instruction > awaited_) emit({Operation::wait, awaited_ = instruction});
  }

  Index pass = MicroBatch::whole;  ///< Of what is written next.

 private:
  Program& program_;
  Index last_in_background_ = none;
  Index awaited_ = none;
};

inline bool is_present(const Operand& operand) { return operand.buffer != Operand::absent; }

inline Operand part_of(const Operand& whole, Index offset, Index count) {
  return {whole.buffer, {whole.elements.begin + offset, whole.elements.begin + offset + count}};
}

}  // namespace dlpar::detail
