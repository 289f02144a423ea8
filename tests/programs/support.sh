# shellcheck shell=bash
# For tests that run whole programs. Source it; it leaves the shell in an empty folder.

set -euo pipefail
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# succeeds COMMAND...: shows its output only if it fails.
succeeds() { "$@" >out 2>err || fail "$*: $(cat out err)"; }

# refuses WORDS COMMAND...: it must fail, with these words on standard error.
refuses() {
  local words=$1
  shift
  if "$@" >out 2>err; then fail "$* succeeded"; fi
  tr -s '\n ' ' ' <err | grep -qF -- "$words" || fail "$*: no '$words' in: $(cat err)"
}

# field NAME: from the JSON on the last line that `succeeds` saw.
field() { tail -n 1 out | sed -n "s/^{.*\"$1\":\([^,}]*\).*}$/\1/p"; }

# holds CONDITION: in awk's arithmetic.
holds() { awk "BEGIN { exit !($1) }" || fail "not $1"; }

bytes() { printf '%b' "$(printf '\\0%03o' "$@")"; }

# make_split FOLDER PREFIX COUNT: MNIST-format images whose one bright band tells their class.
make_split() {
  local i
  mkdir -p "$1"
  {
    bytes 0 0 8 3 0 0 0 "$3" 0 0 0 28 0 0 0 28
    for ((i = 0; i < $3; ++i)); do
      printf "%$((i % 10 * 56))s%56s%$((728 - i % 10 * 56))s" "" "$(printf 'z%.0s' {1..56})" ""
    done | LC_ALL=C tr ' z' '\000\377'
  } | gzip >"$1/$2-images-idx3-ubyte.gz"
  {
    bytes 0 0 8 1 0 0 0 "$3"
    for ((i = 0; i < $3; ++i)); do bytes $((i % 10)); done
  } >"$1/$2-labels-idx1-ubyte"
}
