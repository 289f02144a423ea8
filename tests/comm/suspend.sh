#!/usr/bin/env bash
# Suspends the job "suspended" of stuck.cpp, with two ranks, for longer than its deadline of 3 s.
# Usage: suspend.sh COMMAND...

# shellcheck source=tests/programs/support.sh
source "$(dirname "$0")/../programs/support.sh"

"$@" 2>err &
job=$!
until [[ -s pid.0 && -s pid.1 ]]; do
  kill -0 "$job" || fail "it did not start: $(cat err)"
  sleep 0.05
done
mapfile -t processes < <(sort -u pid.*)
kill -STOP "${processes[@]}"
sleep 4
kill -CONT "${processes[@]}"
sleep 0.2
touch go
wait "$job" || fail "it died on waking: $(cat err)"
