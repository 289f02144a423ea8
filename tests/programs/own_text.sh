#!/usr/bin/env bash
# The example that opens text. Usage: own_text.sh PROGRAM FIXTURE_FILES

program=$1
files=$2
# shellcheck source=tests/programs/support.sh
source "$(dirname "$0")/support.sh"

printf '<|endoftext|>' >end.txt
succeeds "$program" "$files" end.txt
[[ $(cat out) == "0 " ]] || fail "the special token became $(cat out)"

seq 1000 >numbers.txt
succeeds "$program" --bytes numbers.txt
grep -q '^30 samples of \[128\]' out || fail "as bytes: $(cat out)"
refuses "looks like text" "$program" --tokens numbers.txt
head -c 1026 /dev/zero >zeros.bin
succeeds "$program" --tokens zeros.bin
grep -q '^2 samples of \[256\]' out || fail "as tokens: $(cat out)"
