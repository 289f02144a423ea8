// Which launcher has started this process, judged by what it has put in the environment.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <initializer_list>
#include <string>
#include <string_view>

#include <dlpar/core/error.hpp>

namespace dlpar::detail {

struct Launcher {
  const char* variable = nullptr;  ///< That tells of it; null if there is no launcher.
  long tasks = 1;                  ///< At least.
  bool is_counted = true;          ///< If not, only MPI can tell how many there are.
  bool serves_mpi = true;
  bool counts_workers = true;  ///< Its user says how many workers there are, as `mpirun -n` does.

  bool is_alone() const { return is_counted && tasks == 1; }

  /// How a refusal begins.
  std::string situation() const {
    if (is_counted) return text("launch: this is one of ", tasks, " tasks (", variable, ")");
    return text("launch: this is a task of a launcher (", variable, ")");
  }
};

inline std::string_view environment(const char* variable) {
  const char* const value = std::getenv(variable);
  return value != nullptr ? value : "";
}

inline bool is_set(const char* variable) { return !environment(variable).empty(); }

inline long number_in(const char* variable, long otherwise) {
  const char* const value = std::getenv(variable);
  return value != nullptr && *value != '\0' ? std::strtol(value, nullptr, 10) : otherwise;
}

/// One that gives the number of tasks.
inline Launcher launcher_by_size(const char* variable) {
  return {.variable = variable, .tasks = std::max(number_in(variable, 1), 1L)};
}

/// One that gives each task only its rank.
inline Launcher launcher_by_rank(const char* variable, const char* rank) {
  return {.variable = variable,
          .tasks = std::max({number_in(rank, 0), number_in("MPI_LOCALNRANKS", 1) - 1, 0L}) + 1,
          .is_counted = false};
}

/// torchrun, and those that imitate it.
inline Launcher launcher_of_pytorch(const char* variable) {
  return {.variable = variable,
          .tasks = std::max(number_in("WORLD_SIZE", 1), 1L),
          .is_counted = is_set("WORLD_SIZE"),
          .serves_mpi = false};
}

/// Launchers start each other, and the outer one's variables are inherited. So the order here is
/// from the inside out: mpirun may start torchrun on each machine, and srun either of them.
inline Launcher find_launcher() {
  const bool has_world = number_in("WORLD_SIZE", 0) != 1;
  if (is_set("TORCHELASTIC_RUN_ID") && has_world) return launcher_of_pytorch("TORCHELASTIC_RUN_ID");
  for (const char* variable : {"OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE"}) {
    if (is_set(variable)) return launcher_by_size(variable);
  }
  if (is_set("PMI_PORT")) return launcher_by_rank("PMI_PORT", "PMI_ID");

  // sbatch sets SLURM_NTASKS and SLURM_PROCID for a single process too.
  Launcher srun = launcher_by_size("SLURM_STEP_NUM_TASKS");
  srun.counts_workers = srun.tasks > 1;
  const bool in_step = is_set(srun.variable);
  // srun itself speaks PMI or PMIx, if it is told to. Only MPICH's Hydra counts local ranks.
  if (is_set("PMI_SIZE")) {
    const Launcher pmi = launcher_by_size("PMI_SIZE");
    return in_step && pmi.tasks == srun.tasks && !is_set("MPI_LOCALNRANKS") ? srun : pmi;
  }
  const bool pmix_of_srun =
      in_step && (!is_set("PMIX_NAMESPACE") || environment("PMIX_NAMESPACE").starts_with("slurm."));
  if (is_set("PMIX_RANK") && !pmix_of_srun) return launcher_by_rank("PMIX_RANK", "PMIX_RANK");
  if (in_step) return srun;

  for (const char* variable : {"PMI_RANK", "PALS_RANKID", "ALPS_APP_PE"}) {
    if (is_set(variable)) return launcher_by_rank(variable, variable);
  }
  if (is_set("RANK") && is_set("WORLD_SIZE") && has_world) return launcher_of_pytorch("WORLD_SIZE");
  return {.counts_workers = false};
}

/// Its tasks cannot be joined, with MPI or without.
inline void refuse_foreign(const Launcher& launcher) {
  if (launcher.serves_mpi || launcher.is_alone()) return;
  throw Error(text(launcher.situation(),
                   ", but torchrun and its like cannot join them, so each would work alone. Use "
                   "mpirun or srun, or set across_processes = false if that is meant"));
}

}  // namespace dlpar::detail
