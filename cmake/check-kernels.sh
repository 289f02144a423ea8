#!/usr/bin/env bash
# Launches nvcc, unless a kernel would call a function of the host. Usage: check-kernels.sh COMMAND...
#
# Within a constexpr function nvcc reports no such call. It calls address 0 instead, and then removes
# all that follows as unreachable. Without optimisation the call can still be seen.
set -u

flags=()
architecture=()
skips=0
for word; do
  if ((${#flags[@]} == 0)); then
    [[ ${word##*/} != nvcc ]] || flags=("$word")
  elif ((skips)); then
    skips=0
  else
    case $word in
    -o | -MT | -MF) skips=1 ;;
    -c | -MD) ;;
    -dc) flags+=(-rdc=true) ;;
    -arch=* | --generate-code=*)
      if [[ $word =~ (compute|sm)_([0-9]+[af]?) ]]; then architecture=("-arch=compute_${BASH_REMATCH[2]}"); fi
      ;;
    *) flags+=("$word") ;;
    esac
  fi
done
((${#flags[@]})) || exec "$@"

code=$(mktemp)
# If this fails, so does the command, which says why.
"${flags[@]}" "${architecture[@]}" -w -ptx -Xcicc -O0 -o "$code" 2>/dev/null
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
