// Whether mpirun or srun has started this process, judged by what they put in its environment.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <initializer_list>

namespace dlpar::detail {

struct Launcher {
  const char* variable = nullptr;  ///< That tells of it; null if there is no launcher.
  long tasks = 1;
};

inline Launcher find_launcher() {
  // Open MPI, MPICH's Hydra, srun. The first two come first because under Slurm they start their
  // helpers with srun. sbatch sets SLURM_NTASKS and SLURM_PROCID for a single process too.
  for (const char* variable : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    const char* const value = std::getenv(variable);
    if (value == nullptr || *value == '\0') continue;
    return {variable, std::max(std::strtol(value, nullptr, 10), 1L)};
  }
  return {};
}

}  // namespace dlpar::detail
