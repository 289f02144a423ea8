#!/usr/bin/env bash
# With --reproducible, files are the same on any number of workers, and after kills.
# Usage: same_bits.sh BUILD_FOLDER [FASHION_MNIST_FOLDER TEXT]; without those, on a little made-up data.
# With $MPIEXEC it also runs on processes.

examples=$1/examples
data=${2:-data}
text=${3:-text}
# shellcheck source=tests/programs/support.sh
source "$(dirname "$0")/support.sh"

sizes=(--batch 128)
steps=100
if (($# == 1)); then
  make_split data train 90
  make_split data t10k 13
  seq 1 3000 >text
  sizes=(--batch 70)
  steps=3
fi

# same_everywhere COMMAND...
same_everywhere() {
  local workers
  rm -f ./*.checkpoint
  succeeds "$@" --workers 1 --checkpoint alone.checkpoint
  for workers in 2 3 5 8; do
    succeeds "$@" --workers "$workers" --micro-batches $((workers % 3 + 1)) --checkpoint "threads$workers.checkpoint"
    cmp alone.checkpoint "threads$workers.checkpoint"
    [[ -n ${MPIEXEC:-} ]] || continue
    succeeds "$MPIEXEC" -n "$workers" "$@" --checkpoint "processes$workers.checkpoint"
    cmp alone.checkpoint "processes$workers.checkpoint"
  done
  echo "$*: $(cksum <alone.checkpoint)"
}

fashion=("$examples/fashion_mnist" --reproducible --data "$data" "${sizes[@]}")
same_everywhere "${fashion[@]}" --epochs 1
same_everywhere "${fashion[@]}" --epochs 1 --net resnet
same_everywhere "$examples/language_model" --reproducible --text "$text" --steps "$steps" --dropout 0.1

run=("${fashion[@]}" --epochs $(($# == 1 ? 20 : 1)) --checkpoint-every $(($# == 1 ? 1 : 40)))
for flags in "--workers 3" "--workers 1 --threads 2" "--workers 8 --sharding weights" \
  "--workers 2 --stages 2 --micro-batches 4" "--workers 5 --recompute --comm ring"; do
  touch started
  # shellcheck disable=SC2086
  "${run[@]}" $flags --checkpoint broken >out 2>err &
  while kill -0 $! 2>/dev/null && [[ ! broken -nt started ]]; do sleep 0.005; done
  kill -KILL $! 2>/dev/null || fail "the run had ended before it was killed with $flags: $(cat err)"
  wait $! 2>/dev/null || true
done
succeeds "${run[@]}" --workers 4 --checkpoint broken --save resumed
succeeds "${run[@]}" --workers 2 --checkpoint whole --save unbroken
cmp broken whole
cmp resumed unbroken
echo "killed five times: $(cksum <broken)"
