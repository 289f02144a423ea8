// A program as text: a line for each instruction, with what it writes and then what it reads.
#pragma once

#include <array>
#include <string>
#include <string_view>

#include <dlpar/backend/encoding.hpp>
#include <dlpar/plan/memory_plan.hpp>
#include <dlpar/plan/sharded_graph.hpp>

namespace dlpar::detail {

inline std::string_view name_of(Operation operation) {
  static constexpr std::array<std::string_view, 31> names{"meet",
                                                          "count targets",
                                                          "load inputs",
                                                          "load targets",
                                                          "gather targets",
                                                          "list places",
                                                          "loss",
                                                          "read metrics",
                                                          "read outputs",
                                                          "send and receive",
                                                          "compute",
                                                          "all-gather",
                                                          "reduce-scatter",
                                                          "all-to-all",
                                                          "slice",
                                                          "pad",
                                                          "copy",
                                                          "add",
                                                          "add in bfloat16",
                                                          "encode",
                                                          "decode",
                                                          "gather",
                                                          "begin update",
                                                          "measure norms",
                                                          "push gradients",
                                                          "push sums of",
                                                          "pull weights",
                                                          "sum copies of",
                                                          "update",
                                                          "end step",
                                                          "wait"};
  return names.at(static_cast<int>(operation));
}

class ProgramPrinter {
 public:
  ProgramPrinter(const Graph& graph, const ShardedGraph& sharded, const Program& program)
      : graph_(graph), sharded_(sharded), program_(program) {}

  std::string print(const MemoryPlan& memory) const {
    std::string lines =
        text("rank ", program_.mesh.world_rank(), " of ", program_.mesh.size(), ", batch ",
             program_.batch, ", arena ", memory.bytes(), " bytes",
             program_.chunk > 0 ? text(", chunks of ", program_.chunk, '\n') : "\n");
    const bool has_micro_batches = program_.sections.size() > 3;
    for (const Section& section : program_.sections) {
      if (program_.mesh.segments > 1 && !section.samples.empty()) {
        lines += text("samples ", section.samples.begin, " to ", section.samples.end - 1, ":\n");
      } else if (has_micro_batches && !section.samples.empty()) {
        lines += text(section.times, section.times > 1 ? " micro-batches of " : " micro-batch of ",
                      section.samples.size(), ":\n");
      }
      for (Index i = section.instructions.begin; i < section.instructions.end; ++i)
        lines += line_of(i);
    }
    return lines;
  }

 private:
  static std::string padded(const std::string& words, std::size_t width) {
    return words + std::string(width - std::min(width, words.size()), ' ');
  }

  std::string line_of(Index i) const {
    const Instruction& instruction = program_.instructions[i];
    const std::string written = list(instruction, Access::write);
    const std::string read = list(instruction, Access::read);
    std::string line = padded(text(i, instruction.lane == Lane::background ? " &" : ""), 6) +
                       padded(printable(title_of(instruction)), 40) + ' ' + written +
                       (read.empty() ? "" : text(written.empty() ? "<- " : " <- ", read));
    line.erase(line.find_last_not_of(' ') + 1);
    return line + '\n';
  }

  std::string title_of(const Instruction& instruction) const {
    const Index subject = instruction.subject;
    const std::string_view name = name_of(instruction.operation);
    switch (instruction.operation) {
      case Operation::compute:
        return text(instruction.is_backward ? "backward " : "forward ", layers_of(subject));
      case Operation::push:
      case Operation::pull:
        return text(name,
                    sharded_.buckets[subject].replicas == Axis::segment ? "" : " to replicas");
      case Operation::send_receive:
        return text(name, ", stage ", subject);
      case Operation::encode:
      case Operation::decode:
        return text(name, subject == static_cast<Index>(Encoding::signs) ? " signs" : " bfloat16");
      case Operation::gather_weights:
      case Operation::push_sums:
      case Operation::sum_copies:
      case Operation::update:
        return text(name, ' ', graph_.parameters()[subject].name);
      case Operation::wait:
        return text("wait for ", subject);
      default:
        return std::string(name);
    }
  }

  /// "0 Conv2d+ReLU"
  std::string layers_of(Index node) const {
    const Range layers = sharded_.nodes[node].layers;
    if (layers.empty()) return sharded_.nodes[node].name;
    std::string words = graph_.layers()[layers.begin].path;
    for (Index i = layers.begin; i < layers.end; ++i)
      words += text(i > layers.begin ? "+" : words.empty() ? "" : " ", graph_.layers()[i].name);
    return words;
  }

  /// Without the small buffers of samples' places and targets, and without scratch.
  std::string list(const Instruction& instruction, Access access) const {
    std::string words;
    for (const Operand& operand : program_.operands_of(instruction)) {
      const bool is_minor = operand.role == Role::places || operand.role == Role::targets ||
                            operand.role == Role::scratch;
      const bool updates = operand.role == Role::streamed && access == Access::write;
      std::string word = updates ? printable(graph_.parameters()[operand.slot].name) : "";
      if ((operand.access == access || operand.access == Access::add) &&
          operand.buffer != Operand::absent && !is_minor)
        word = label_of(program_.buffers[operand.buffer]);
      if (!word.empty() && !words.ends_with(word)) words += (words.empty() ? "" : ", ") + word;
    }
    return words;
  }

  std::string label_of(const ProgramBuffer& buffer) const {
    const bool has_passes = program_.scheme != Scheme::all_at_once;
    const std::string number =
        text(buffer.subject, has_passes && buffer.pass >= 0 ? text('.', buffer.pass) : "");
    if (buffer.role == Role::output) return "x" + number;
    if (buffer.role == Role::input_gradient) return "dx" + number;
    if (buffer.role == Role::saved) return "saved" + number;
    if (buffer.role == Role::scratch) return "term";
    if (buffer.role == Role::encoded) return '(' + label_of(program_.buffers[buffer.subject]) + ')';
    if (buffer.role == Role::weights) return printable(graph_.parameters()[buffer.subject].name);
    if (buffer.role == Role::results) return "losses";
    if (program_.chunk > 0) return text("sum", &buffer - program_.buffers.data());
    return text(buffer.role == Role::gradient ? "bucket" : "total", buffer.subject);
  }

  const Graph& graph_;
  const ShardedGraph& sharded_;
  const Program& program_;
};

}  // namespace dlpar::detail
