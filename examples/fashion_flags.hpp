// The flags of the short examples on Fashion-MNIST.
#pragma once

#include <string>

#include "fashion_data.hpp"
#include "parallelism.hpp"

struct FashionFlags : Parallelism {
  std::string data = fashion::default_folder;
  std::string save;
  dlpar::Index steps = 1000;
  dlpar::Index batch = 64;

  /// Parses, and calls `run` with the flags.
  static int main(int argc, char** argv, const char* description, const char* what_is_saved,
                  void (*run)(const FashionFlags&)) {
    FashionFlags flags;
    CommandLine command_line(description);
    flags.add_to(command_line);
    command_line.path("--data", flags.data, "Folder with the MNIST-format files");
    command_line.path("--save", flags.save, what_is_saved);
    command_line.count("--steps", flags.steps, 1, 1'000'000'000, "Of training");
    command_line.count("--batch", flags.batch, 1, 10'000, "Samples a step, of all workers");
    return command_line.run(argc, argv, [&] { run(flags); });
  }
};
