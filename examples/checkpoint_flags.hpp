// --checkpoint, and what a program does when it is asked to stop.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include <dlpar/io.hpp>

#include "command_line.hpp"

struct CheckpointFlags {
  std::string path;
  dlpar::Index every = 0;
  bool other_data = false;
  std::optional<dlpar::StopRequest> stop;

  void add_to(CommandLine& command_line) {
    command_line.path("--checkpoint", path, "Save the run here, and go on from it if it exists");
    command_line.count("--checkpoint-every", every, 1, 1'000'000'000,
                       "Steps between saves; by default an epoch, or three minutes");
    command_line.flag("--allow-other-data", other_data, "Go on from the checkpoint of other data");
  }

  /// Before `launch`. Without a checkpoint, signals end the program as usual.
  void catch_signals() {
    if (path.empty() && every > 0) throw dlpar::Error("--checkpoint-every needs --checkpoint");
    if (!path.empty()) stop = dlpar::StopRequest::on_signals();
  }

  /// Collective: throws now if the trainer's weights could not be saved to `file` in the end.
  template <dlpar::Backend B>
  void require_writable(const dlpar::Trainer<B>& trainer, const std::string& file) const {
    const auto resolved = [](const std::string& name) {
      return std::filesystem::weakly_canonical(std::filesystem::absolute(name));
    };
    if (!path.empty() && resolved(path) == resolved(file))
      throw dlpar::Error(file + " is the checkpoint too; give the weights another name");
    dlpar::io::require_writable(trainer, file);
  }

  /// Throws if the run was asked to stop, since it has no result yet.
  template <dlpar::Backend B, class Data, dlpar::Callback... Callbacks>
  dlpar::Progress fit(dlpar::Trainer<B>& trainer, const Data& data, dlpar::FitOptions options,
                      Callbacks&&... callbacks) const {
    if (!path.empty()) options.checkpoints = dlpar::io::checkpoints(trainer, path, every);
    options.stop = stop;
    options.allow_other_data = other_data;
    const dlpar::Progress done = trainer.fit(data, options, callbacks...);
    if (done.reason != dlpar::StopReason::request) return done;
    throw dlpar::Error("stopped at step " + std::to_string(done.step) + " of " +
                       std::to_string(done.steps) + "; the same command goes on from " + path);
  }
};
