#pragma once

#include <cstdlib>
#include <vector>

#include <dlpar/backend/any_backend.hpp>
#include <dlpar/plan/memory_plan.hpp>

namespace dlpar::detail {

/// The memory of a program's buffers, in one block. It only grows, so once the largest batch has
/// been seen nothing is allocated.
class Arena {
 public:
  Arena(const Program& program, const MemoryPlan& plan) : program_(program), plan_(plan) {}

  /// When the plan has changed.
  void fit(AnyBackend& backend) {
    scalar_ = backend.scalar;
    block_ = memory_.at_least(backend, plan_.bytes(), {});
    if (std::getenv("DLPAR_SEPARATE_BUFFERS") == nullptr) return;
    separate_.clear();
    for (const ProgramBuffer& buffer : program_.buffers)
      separate_.push_back(backend.allocate(buffer.count * program_.element_bytes(buffer), {}));
  }

  Index bytes() const { return memory_.bytes(); }

  /// Empty if it is absent.
  Buffer operator[](const Operand& operand) const {
    if (operand.buffer == Operand::absent) return {nullptr, 0, scalar_, block_.on_device};
    const ProgramBuffer& buffer = program_.buffers[operand.buffer];
    const NumberType type = buffer.role == Role::places           ? NumberType::of<Index>()
                            : program_.element_bytes(buffer) == 1 ? NumberType{}
                                                                  : scalar_;
    std::byte* const start = separate_.empty() ? block_.data + plan_.offset_of(operand.buffer)
                                               : separate_[operand.buffer].buffer.data;
    return Buffer{start, buffer.count, type, block_.on_device}[operand.elements];
  }

  Buffer find(const Instruction& instruction, Role role, Index slot = 0) const {
    return (*this)[program_.find(instruction, role, slot)];
  }

  std::span<const Operand> operands_of(const Instruction& instruction) const {
    return program_.operands_of(instruction);
  }

 private:
  const Program& program_;
  const MemoryPlan& plan_;
  NumberType scalar_;
  GrowingMemory memory_;
  Buffer block_;
  // With DLPAR_SEPARATE_BUFFERS, in place of the block, within which no sanitizer sees an overrun.
  std::vector<Memory> separate_;
};

}  // namespace dlpar::detail
