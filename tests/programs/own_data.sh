#!/usr/bin/env bash
# The example that describes data. Usage: own_data.sh PROGRAM FIXTURE_FILES

program=$1
files=$2
# shellcheck source=tests/programs/support.sh
source "$(dirname "$0")/support.sh"

prints() {
  local words=$1
  shift
  succeeds "$program" "$@"
  grep -qF -- "$words" out || fail "own_data $* printed: $(cat out)"
}

printf 'a;b;kind\r\n1,5;2;dog\r\n3;4;cat\r\n' | gzip >pets.csv.gz
prints "1.5 2 -> 1 dog" pets.csv.gz
prints "2 samples of [3, 4]" "$files/fortran.npy" "$files/fortran.npy"
refuses "it has odd, arr_0" "$program" "$files/stored.npz"

mkdir -p photos/{cat,dog} cifar
cp "$files"/*.jpg photos/cat
cp "$files"/rgb.png photos/dog
touch photos/dog/empty.png
prints "skipped photos/dog/empty.png: is empty" photos
name=$'\e[2Jbird\nhouse'
mkdir -p "odd/$name"
cp "$files"/rgb.* "odd/$name"
prints '\x1b[2Jbird\nhouse' odd
refuses '\x1b[2Jbird\nhouse: cannot open' "$program" "$name"
refuses "must be [height, width, channels]" "$program" --channels-last "$files/fortran.npy" "$files/fortran.npy"
for batch in 1 2 3 4 5; do head -c 3073 /dev/zero >cifar/data_batch_$batch.bin; done
prints "-2 -2 ... -> 0" --cifar10 cifar
