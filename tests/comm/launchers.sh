#!/usr/bin/env bash
# What launchers put in the environment. Usage: launchers.sh RANKS [RANKS_WITH_MPI]

ranks=$1
with_mpi=${2:-}
# shellcheck source=tests/programs/support.sh
source "$(dirname "$0")/../programs/support.sh"

# has WORKERS COMMAND...: it runs as one job of that many.
has() {
  succeeds "${@:2}"
  [[ $(cat out) == "$1" ]] || fail "${*:2}: expected $1, but got $(cat out)"
}

succeeds "$ranks"
cores=$(cat out)
torchrun=(TORCHELASTIC_RUN_ID=none RANK=0)
step=SLURM_STEP_NUM_TASKS=1

for program in "$ranks" ${with_mpi:+"$with_mpi"}; do
  has "$cores" env "$step" "$program"
  has "$cores" env "$step" PMI_SIZE=1 PMI_RANK=0 "$program"
  has "$cores" env "$step" PMIX_RANK=0 PMIX_NAMESPACE=slurm.pmix.7.0 "$program"
  has "$cores" env SLURM_NTASKS=4 SLURM_PROCID=0 "$program"
  has "$cores" env "${torchrun[@]}" WORLD_SIZE=1 "$program"
  has 1 env "$step" SLURM_CPUS_PER_TASK=1 "$program"
  has 1 env "$step" OMPI_COMM_WORLD_SIZE=1 "$program"
  refuses "one of 2 tasks (TORCHELASTIC_RUN_ID), but torchrun" \
    env "$step" "${torchrun[@]}" WORLD_SIZE=2 "$program"
  refuses "(TORCHELASTIC_RUN_ID), but torchrun" env "${torchrun[@]}" "$program"
  refuses "one of 2 tasks (WORLD_SIZE)" env RANK=1 WORLD_SIZE=2 "$program"
done

for setting in PMI_PORT=localhost:1 PMIX_RANK=0 PMI_RANK=0 PALS_RANKID=1 ALPS_APP_PE=1 \
  PMI_SIZE=2 MV2_COMM_WORLD_SIZE=2; do
  refuses "(${setting%=*}), but the program was built without MPI" env "$setting" "$ranks"
done
# Another launcher within a step of one task.
refuses "(PMI_PORT)" env "$step" PMI_PORT=localhost:1 PMI_ID=0 "$ranks"
refuses "(PMIX_RANK)" env "$step" PMIX_RANK=0 PMIX_NAMESPACE=prterun-node-7@1 "$ranks"

[[ $with_mpi ]] || exit 0
has 2 "$MPIEXEC" -n 2 "$with_mpi"
refuses "MPI sees no others" env ALPS_APP_PE=1 "$with_mpi"
if [[ $("$MPIEXEC" --version) == *HYDRA* ]]; then
  has 2 "$MPIEXEC" -iface lo -pmi-port -n 2 "$with_mpi"
  has 1 "$MPIEXEC" -iface lo -pmi-port -n 1 "$with_mpi"
else
  # What is left of Open MPI's variables is that of any launcher with PMIx.
  has 2 "$MPIEXEC" -n 2 env -u OMPI_COMM_WORLD_SIZE "$with_mpi"
fi
