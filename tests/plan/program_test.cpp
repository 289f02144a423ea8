// The passes and their programs, without a back end or any workers.

#include <dlpar/perf/planned_step.hpp>

#include "support/draw_meshes.hpp"

namespace test_of_plan_program {

using namespace dlpar;
using namespace dlpar::test;
using detail::Access;
using detail::Instruction;
using detail::Lane;
using detail::Operand;
using detail::Operation;
using detail::PlannedStep;
using detail::Program;
using detail::Purpose;
using detail::Role;

const perf::Device cpu{.is_cpu = true};

/// A buffer is written before it is read, and the main lane keeps off what the other is using.
void check_order(const Program& program) {
  std::vector<bool> is_written(program.buffers.size());
  std::vector<Index> written_in_background(program.buffers.size(), -1);
  Index started = -1;
  Index awaited = -1;
  for (Index i = 0; i < std::ssize(program.instructions); ++i) {
    const Instruction& instruction = program.instructions[i];
    if (instruction.operation == Operation::wait) awaited = instruction.subject;
    if (instruction.lane == Lane::background) started = i;
    for (const Operand& operand : program.operands_of(instruction)) {
      if (operand.buffer == Operand::absent || operand.access == Access::none) continue;
      REQUIRE(operand.elements.end <= program.buffers[operand.buffer].count);
      if (instruction.lane == Lane::main) REQUIRE(written_in_background[operand.buffer] <= awaited);
      if (operand.access != Access::write)
        REQUIRE((is_written[operand.buffer] || operand.elements.empty()));
      if (operand.access == Access::read) continue;
      is_written[operand.buffer] = true;
      if (instruction.lane == Lane::background) written_in_background[operand.buffer] = i;
    }
  }
  CHECK(awaited == started);
}

/// What a rank does together with all others.
std::vector<std::pair<Operation, Lane>> collectives_of(const Program& program) {
  std::vector<std::pair<Operation, Lane>> calls;
  for (const Instruction& instruction : program.instructions) {
    for (const Operation one : {Operation::meet, Operation::gather_targets, Operation::all_gather,
                                Operation::reduce_scatter, Operation::all_to_all, Operation::push,
                                Operation::pull, Operation::measure_norms, Operation::send_receive,
                                Operation::gather_weights, Operation::sum_copies}) {
      if (instruction.operation == one) calls.emplace_back(one, instruction.lane);
    }
  }
  return calls;
}

TEST_CASE(
    "property: programs are well ordered, and all workers of a segment make the same collective "
    "calls") {
  for (Index seed = -150; seed < 150; ++seed) {
    INFO("seed ", seed);
    auto [run, ranks, plan] =
        seed % 3 == 0 ? draw_mesh_run<Cpu<double>>(seed, 12) : draw_run<Cpu<double>>(seed, 8);
    run.layers.apply(run.parameters);
    const Shape& output = run.layers.output_shape();
    const Index tokens = detail::is_sequence(output) ? output[0] : 1;
    run.layers.set_loss({tokens * Index{sizeof(Index)}, true, detail::is_sequence(output)});
    for (const Purpose purpose : {Purpose::train, Purpose::evaluate, Purpose::predict}) {
      std::vector<std::pair<Operation, Lane>> of_first;
      for (int rank = 0; rank < ranks; ++rank) {
        detail::Strategy strategy(
            run.layers.layers(), plan,
            {ranks, rank, false, false, run.communication, run.gradients.micro_batches,
             run.gradients.clip_norm.has_value(), 1, sizeof(double), false, run.memory});
        detail::choose_cuts(run.layers, strategy, detail::stored_size_on(cpu));
        const PlannedStep step(run.layers, strategy, cpu, purpose, run.batch);
        check_order(step.program);
        if (strategy.mesh.rank == 0) of_first = collectives_of(step.program);
        if (strategy.mesh.works()) CHECK(collectives_of(step.program) == of_first);
      }
    }
  }
}

TEST_CASE("property: the samples of a pass are counted as they are dealt") {
  for (Index seed = 0; seed < 200; ++seed) {
    Draw draw(seed);
    const auto size = static_cast<int>(draw.between(1, 5));
    const detail::MicroBatch batch{{3, 3 + draw.between(1, 60)},
                                   {size * static_cast<int>(draw.between(1, 4)), size},
                                   static_cast<Scheme>(draw.between(0, 2))};
    Index all = 0;
    for (Index pass = 0; pass < batch.passes(); ++pass) {
      Index count = 0;
      for (Index rank = 0; rank < batch.mesh.workers; ++rank) {
        count += batch.in_pass(pass, rank).size();
        if ((rank + 1) % size == 0) REQUIRE(batch.count_before(pass, rank + 1) == count);
      }
      all += count;
    }
    CHECK(all == batch.samples.size());
  }
}

TEST_CASE("a program does not grow with the number of micro-batches") {
  const detail::GraphBuilder<void> graph(cnn);
  const auto program_for = [&](Index micro_batches) {
    const detail::Strategy alone(graph.layers(), DataParallel<>{},
                                 {.micro_batches = micro_batches});
    return PlannedStep(graph, alone, cpu, Purpose::train, 100'002).program;
  };
  const Program many = program_for(10'000);
  CHECK(many.instructions.size() == program_for(4).instructions.size());
  Index next = 0;
  for (const detail::Section& section : many.sections) {
    if (section.samples.empty()) continue;
    CHECK(section.samples.begin == next);
    next = many.micro_batch(section, section.times - 1).samples.end;
  }
  CHECK(next == 100'002);
}

TEST_CASE("a trainer prints its own rank's program, and trains as if it had not") {
  const auto data = random_samples(cnn.input_shape(), 5, 6);
  launch({.workers = 2}, [&](Group& world) {
    const auto make = [&] {
      return make_trainer<Cpu<double>>(Hybrid<>{.scheme = Scheme::slices}, world, cnn,
                                       SoftmaxCrossEntropy{}, Sgd{0.1},
                                       {.communication = {Overlap::on}});
    };
    auto trainer = make();
    auto twin = make();
    trainer.step(data);
    const std::string lines = trainer.program(64);
    INFO(lines);
    CHECK(lines.starts_with(detail::text("rank ", world.rank(), " of 2, batch 64, arena ")));
    for (const char* words :
         {"forward 0 Conv2d+ReLU+MaxPool2d", "&  all-gather", "x8.1, saved7.1 <- x7.1",
          "backward 9 Linear+ReLU", "push gradients", "update 0.weight"})
      CHECK_MESSAGE(lines.find(words) != std::string::npos, words);
    trainer.step(data);
    for (int step = 0; step < 2; ++step) twin.step(data);
    CHECK(all_weights(trainer) == all_weights(twin));
    check_throws<Error>([&] { trainer.program(0); }, {"must be positive"});
  });
}

}  // namespace test_of_plan_program
