#!/usr/bin/env bash
# Whole jobs under $MPIEXEC, whose processes are killed and stopped. Usage: jobs.sh BUILD_FOLDER

example=$1/examples/fashion_mnist
benchmarks=$1/benchmarks
# shellcheck source=tests/programs/support.sh
source "$(dirname "$0")/../programs/support.sh"

make_split data train 50
make_split data t10k 13

one_step=("$example" --data data --epochs 1 --no-shuffle --schedule constant --json)
succeeds "${one_step[@]}" --workers 1
alone=$(field test_loss)
for flags in "--plan hybrid" "--plan data --workers 2" "--comm parameter-server --servers 1" \
  "--stages 3 --micro-batches 4 --recompute" "--plan data --sharding weights"; do
  # shellcheck disable=SC2086
  succeeds "$MPIEXEC" -n 3 "${one_step[@]}" $flags --save model
  holds "($(field test_loss) - $alone)^2 < 1e-10"
  holds "$(wc -l <out) == 1 && $(grep -c '^epoch' err) == 1"
  [[ $(echo model*) == model ]] || fail "saved: $(echo model*)"
  rm model
done
refuses "nowhere/model: cannot write" "$MPIEXEC" -n 2 "${one_step[@]}" --save nowhere/model
refuses "must agree on the seed" "$MPIEXEC" -n 1 "${one_step[@]}" : -n 1 "${one_step[@]}" --seed 1
# One process ends before it has launched anything.
refuses "nowhere: cannot list" \
  "$MPIEXEC" -n 1 "${one_step[@]}" --deadline 3 : -n 1 "${one_step[@]}" --data nowhere

# Four processes hold what one is refused, under the same limit. It has 540 MB of weights and state.
capped=(bash -c 'ulimit -d 500000; exec "$@"' - "$benchmarks/train_step" --workers 1 --batch 4 --steps 1
  --net "Input 2048$(printf ', Linear 2048%.0s' {1..16})" --plan data)
refuses "would fit" "${capped[@]}"
succeeds "$MPIEXEC" -n 4 "${capped[@]}" --sharding weights
succeeds "$MPIEXEC" -n 4 "${capped[@]}" --stages 4 --micro-batches 2

succeeds "$MPIEXEC" -n 2 "$benchmarks/all_reduce" --largest 16 --rounds 1 --comm tree --json
holds "$(field bytes) == 16 && $(field tree) > 0 && $(field MPI_Allreduce) > 0"

# within SECONDS COMMAND...: waits for it to succeed.
within() {
  local tries=$(($1 * 10))
  shift
  until "$@"; do
    ((--tries > 0)) || fail "waited in vain for $*: $(cat err)"
    sleep 0.1
  done
}

# A zombie has ended, even if nobody has collected it yet.
has_ended() {
  local pid
  for pid; do
    if grep -qs '^State:.[^Z]' "/proc/$pid/status"; then return 1; fi
    if [[ ! -d /proc/self ]] && kill -0 "$pid" 2>/dev/null; then return 1; fi
  done
}

# start FLAG...: four processes that would train for ever. Sets job and ranks.
start() {
  rm -f err pid.*
  # shellcheck disable=SC2016
  "$MPIEXEC" -n 4 sh -c 'echo $$ >pid.${OMPI_COMM_WORLD_RANK:-$PMI_RANK}; exec "$@"' sh \
    "$example" --data data --epochs 1000000 --lr 1e-4 "$@" >out 2>err &
  job=$!
  within 120 grep -qs '^epoch' err
  mapfile -t ranks < <(cat pid.{0,1,2,3})
}

# The job must end in a small part of the default deadline, and take every process with it.
ends() {
  within 60 has_ended "$job" "${ranks[@]}"
  status=0
  wait "$job" || status=$?
  ranks=()
}

ranks=()
trap '((${#ranks[@]} == 0)) || kill -KILL "$job" "${ranks[@]}" 2>/dev/null; rm -rf "$scratch"' EXIT

for stages in 1 4; do
  start --stages "$stages"
  kill -KILL "${ranks[2]}"
  ends
  ((status != 0)) || fail "a job with a killed rank succeeded"
done

for flags in "--plan hybrid" "--plan data --comm ring" "--comm asynchronous-server"; do
  # shellcheck disable=SC2086
  start --deadline 5 $flags
  kill -STOP "${ranks[2]}"
  ends
  ((status != 0)) || fail "a job with a stopped rank succeeded"
  grep -q "waited for rank 2 in .* deadline of 5 s" err || fail "$flags: $(cat err)"
done

start --deadline 5 --stages 2 --micro-batches 4
kill -STOP "${ranks[2]}"
ends
grep -q "waited for rank 2 (pipeline stage 1)" err || fail "a stopped stage: $(cat err)"

start
kill -TERM "$job"
ends
