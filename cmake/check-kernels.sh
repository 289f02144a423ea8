#!/usr/bin/env bash
# Launches nvcc, unless a kernel would call a function of the host. Usage: check-kernels.sh COMMAND...
#
# Within a constexpr function nvcc reports no such call. It calls address 0 instead, and then removes
# all that follows as unreachable. Without optimisation the call can still be seen.
set -u

flags=()
architecture=()
previous=
for word; do
  if ((${#flags[@]} == 0)); then
    [[ ${word##*/} != nvcc ]] || flags=("$word")
  elif [[ $word =~ ^(-arch|--gpu-architecture|-code|-gencode|--generate-code)(=|$) ||
    $previous =~ ^(-arch|--gpu-architecture|-code|-gencode|--generate-code)$ ]]; then
    if [[ $word =~ (compute|sm)_([0-9]+[af]?) ]]; then architecture=("-arch=compute_${BASH_REMATCH[2]}"); fi
  elif [[ $word == -dc ]]; then
    flags+=(-rdc=true)
  elif ! [[ $word =~ ^(-c|-G|--device-debug|-MD|-MT|-MF|-o)$ || $previous =~ ^(-MT|-MF|-o)$ ]]; then
    flags+=("$word")
  fi
  previous=$word
done
((${#flags[@]})) || exec "$@"

code=$(mktemp)
if ! complaint=$("${flags[@]}" "${architecture[@]}" -w -ptx -Xcicc -O0 -o "$code" 2>&1); then
  rm -f "$code"
  "$@" || exit # A mistake in the source is for the command itself to report.
  echo "error: the kernels cannot be checked; -DDLPAR_CHECK_KERNELS=OFF goes without: $complaint" >&2
  exit 1
fi
# The standard library makes such calls only to throw or to assert.
callers=$(awk '
  /\.(func|entry)/ && match($0, /_Z[A-Za-z0-9_]*/) { name = substr($0, RSTART, RLENGTH); split("", is_null) }
  $1 ~ /^mov\.[ub]64$/ { is_null[$2] = ($3 == "0;") }
  NF == 1 && is_null[$1] && previous ~ /^call/ && name !~ /^_ZN?K?([0-9]+_INTERNAL_.*_[0-9a-f]+)?St/ { print name }
  { previous = $1 }' "$code" | sort -u | c++filt)
rm -f "$code"
[[ $callers ]] || exec "$@"

while read -r caller; do
  echo "error: a kernel calls $caller, which calls a function that is not DLPAR_HOST_DEVICE" >&2
done <<<"$callers"
exit 1
