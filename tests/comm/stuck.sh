#!/usr/bin/env bash
# Every wait ends and is named, and slow work trips nothing. Usage: stuck.sh PROGRAM

stuck=$1
# shellcheck source=tests/programs/support.sh
source "$(dirname "$0")/../programs/support.sh"

# They only sleep, so they all run at once, each in a folder of its own.
checks=()
in_background() {
  (cd "$(mktemp -d -p .)" && "$@") &
  checks+=($!)
}
ends() { in_background refuses "$1" timeout 60 "$stuck" "${@:2}"; }
lasts() { in_background succeeds timeout 120 "$stuck" "$@"; }

for workers in 1 2; do
  ends "model.bin: waited for the disk until the deadline" hung_disk "$workers"
  lasts slow_disk "$workers"
done
ends "model.bin: waited for the disk" hung_log 1
ends "waited for a worker's own threads" hung_helper 1
ends "waited for the threads that read the dataset" hung_reader 1
ends "waited for the threads that read the dataset" hung_second_reader 1
ends "waited for a worker's communication thread" hung_communication_thread 1
ends "rank 0 is stuck, and has not returned 10 s after the job failed: rank 1 waited" hung_worker 2
ends "caught: rank 1 gives up" slow_after_failure 2
lasts slow_helpers 1
lasts slow_reader 1
lasts slow_worker 1
in_background bash "$(dirname "$0")/suspend.sh" "$stuck" suspended 2

failed=0
for check in "${checks[@]}"; do wait "$check" || failed=1; done
exit "$failed"
