#!/usr/bin/env bash
# Kills a run at random moments until it ends, and compares it with an unbroken one.
# Usage: kills.sh BUILD_FOLDER [KILLS [FLAG...]]; the flags replace those of a tiny run.

example=$1/examples/fashion_mnist
wanted=${2:-10}
shift $(($# < 2 ? $# : 2))
# shellcheck source=tests/programs/support.sh
source "$(dirname "$0")/support.sh"

flags=("$@")
if ((${#flags[@]} == 0)); then
  make_split data train 50
  make_split data t10k 13
  # Most of the time goes into saving.
  flags=(--data data --net resnet --epochs $((wanted / 2 + 2)) --batch 4 --checkpoint-every 1)
fi
run=("$example" --workers 2 "${flags[@]}")

step_of() { head -c 16384 "$1" | tr -d '\0' | LC_ALL=C sed -n 's/.*"dlpar.steps":"\([0-9]*\)".*/\1/p' | head -n 1; }

# Returns when the run has saved once more, or has ended.
await_a_save() {
  while kill -0 "$1" 2>/dev/null && [[ ! run/checkpoint -nt started ]]; do sleep 0.005; done
}

mkdir run
RANDOM=1
for ((kills = 0; kills < wanted; ++kills)); do
  touch started
  "${run[@]}" --checkpoint run/checkpoint >out 2>err &
  # Every fifth is killed while it starts or loads.
  ((kills % 5 == 4)) || await_a_save $!
  sleep "0.0$((RANDOM % 5))$((RANDOM % 10))"
  kill -KILL $! 2>/dev/null || fail "the run had ended after $kills kills: $(cat err)"
  wait $! 2>/dev/null || true
  echo "killed after step $(step_of run/checkpoint)"
done

touch started
"${run[@]}" --checkpoint run/checkpoint >out 2>err &
await_a_save $!
kill -TERM $!
if wait $!; then fail "a run that was asked to stop has succeeded"; fi
grep -q "stopped at step $(step_of run/checkpoint) of" err || fail "no report of the stop: $(cat err)"

succeeds "${run[@]}" --checkpoint run/checkpoint --save resumed --json
tail -n 1 out
succeeds "${run[@]}" --checkpoint whole --save unbroken
cmp resumed unbroken
echo "left in the folder: $(ls -A run)"
