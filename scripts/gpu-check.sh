#!/usr/bin/env bash
# Tests the GPU back end on a real card, and times it beside PyTorch.

caller=$PWD
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=scripts/gpu-parts.sh
source "$root/scripts/gpu-parts.sh"

usage="Usage: gpu-check.sh --pack
       gpu-check.sh [--rehearse] [--out FOLDER] [--seconds N] [--nets NET,...] [PART...]

  --pack      Build the programs into build/gpu-pack. Take that folder along to the card.
  --rehearse  Run without a card, on the stand-in for CUDA and PyTorch's CPU
  --out       For the logs and summary.txt (build/gpu-check)
  --seconds   For all parts together (520)
  --nets      To time: ${all_nets[*]}
  PART        ${all_parts[*]} (all but tuned)

PYTHON names a Python that has torch."

parse_arguments() {
  local asked=() name
  out=$root/build/gpu-check budget='' rehearsal='' nets=() parts=()
  while (($#)); do
    [[ ! $1 =~ ^--(out|seconds|nets)$ || ${2:-} ]] || die "$1 needs a value"
    case $1 in
    -h | --help) echo "$usage" && exit ;;
    --pack) die "--pack takes no other arguments" ;;
    --rehearse) rehearsal=yes ;;
    --out) out=$2 && shift ;;
    --seconds) budget=$2 && shift ;;
    --nets) IFS=, read -ra nets <<<"$2" && shift ;;
    *) asked+=("$1") ;;
    esac
    shift
  done
  [[ $out == /* ]] || out=$caller/$out
  [[ $budget =~ ^([1-9][0-9]{0,6})?$ ]] || die "--seconds needs a positive whole number"
  for name in "${nets[@]}"; do
    [[ $name && ${sizes[$name]:-} ]] || die "there is no net '$name', only: ${all_nets[*]}"
  done
  for name in "${asked[@]}"; do
    [[ $name && ${weight[$name]:-} ]] || die "there is no part '$name', only: ${all_parts[*]}"
  done
  ((${#asked[@]})) || asked=("${all_parts[@]/tuned/}")
  for name in "${all_parts[@]}"; do
    if [[ " ${asked[*]} " == *" $name "* ]]; then parts+=("$name"); fi
  done
  compiled_nets=("${nets[@]}")
  if ((${#nets[@]} == 0)); then
    nets=("${all_nets[@]}") compiled_nets=("${all_nets[@]}")
    # For a CPU, each of the others takes minutes to compile.
    [[ ! $rehearsal ]] || compiled_nets=(fashion)
  fi
}

report() { printf '%s\n' "$@" | tee -a "$out/summary.txt"; }

wheel_folders() {
  "$python" -c 'import glob, sys
print(*(lib for entry in sys.path for lib in sorted(glob.glob(entry + "/nvidia/*/lib"))), sep=":")'
}

# PyTorch's wheels come first, so that both sides use the same cuBLAS and cuDNN.
find_libraries() {
  local folder found missing_names
  library_path=$scratch/lib
  for folder in "$(wheel_folders || true)" "${LD_LIBRARY_PATH:-}" "$toolkit"/lib{64,}; do
    library_path+=${folder:+:$folder}
  done
  found=$(LD_LIBRARY_PATH=$library_path ldd "$cuda_test" "$gpu_tour" "$train_step" 2>&1) ||
    die "the programs do not suit this machine: $found"
  found=$(sed 's/^\s*//; s/ (0x.*//' <<<"$found" | sort -u)
  report "$(grep -E '^lib(cudart|cublas|cudnn|nccl)' <<<"$found")"
  grep -q '^libcudnn.* => /' <<<"$found" ||
    die "there is no cuDNN. PYTHON must name a Python that has it, or LD_LIBRARY_PATH its folder."
  if missing_names=$(grep 'not found' <<<"$found"); then die "this machine lacks: $missing_names"; fi
}

use_card() {
  tar -xzf build/gpu-pack/programs.tar.gz --no-same-owner -C "$scratch"
  cuda_test=$scratch/bin/cuda_test_on_device
  gpu_tour=$scratch/bin/gpu_tour
  train_step=$scratch/bin/train_step_cuda
  peer=("$python" benchmarks/gpu_peer.py --device cuda)
  : "${budget:=520}"
  report "$(nvidia-smi --query-gpu=name,driver_version,memory.total --format=csv,noheader)"
}

use_stand_in() {
  configure build
  compile build cuda_test gpu_tour_on_stand_in train_step_on_stand_in
  cuda_test=build/tests/cuda_test
  gpu_tour=build/tests/gpu_tour_on_stand_in
  train_step=build/tests/train_step_on_stand_in
  peer=("$python" benchmarks/gpu_peer.py --device cpu)
  rehearsal_size=2:1
  : "${budget:=14400}"
  SECONDS=0
}

# A part may take up to twice its share of the time that is left, and the last one all of it.
run_parts() {
  local part began weights=0 left
  for part in "${parts[@]}"; do
    weights=$((weights + weight[$part]))
    : >"$out/$part.log"
  done
  for part in "${parts[@]}"; do
    began=$SECONDS left=$((budget - SECONDS)) log=$out/$part.log verdict=passed
    limit=$((left * 2 * weight[$part] / (weights + weight[$part])))
    weights=$((weights - weight[$part])) deadline=$((SECONDS + limit))
    if ((limit < 1)); then
      verdict="left out"
      echo "There is no time left for it." >>"$log"
      # Nothing may be timed beside it.
      stop "$preparing"
      preparing=
    else
      say "$part, for at most $limit seconds"
      if [[ $part =~ ^(tests|sanitizer)$ && " ${parts[*]} " =~ \ (compiled|tuned)\  ]]; then
        start_preparing "${BASH_REMATCH[1]}" $left
      fi
      "part_$part" >>"$log" 2>&1
    fi
    if [[ $verdict != passed ]]; then
      spoilt+=("$part")
      tail -n 12 "$log" | cut -c -200 >&2
    fi
    verdicts+=("$(printf '%-10s %-10s %4d s' "$part" "$verdict" $((SECONDS - began)))")
    logs+=("$log")
  done
}

if [[ $* == --pack ]]; then exec "$root/scripts/gpu-pack.sh"; fi
parse_arguments "$@"
if [[ ! $rehearsal ]]; then
  [[ $(has nvidia-smi && nvidia-smi -L) == *"GPU "[0-9]* ]] || die "there is no CUDA device"
  [[ -f build/gpu-pack/programs.tar.gz ]] ||
    die "build/gpu-pack is missing. Make it with --pack on a machine that can build dlpar."
fi
python=${PYTHON:-python3}
toolkit=${CUDA_HOME:-/usr/local/cuda}
scratch=$(mktemp -d)
trap 'stop "$running"; stop "$preparing"; rm -rf "$scratch"' EXIT
mkdir -p "$out"
: >"$out/summary.txt"

if [[ $rehearsal ]]; then use_stand_in; else use_card; fi
find_libraries
spoilt=() verdicts=() logs=()
run_parts

table=$("$python" benchmarks/gpu_table.py "${logs[@]}") || spoilt+=("the table")
report ${table:+"" "$table"} "" "${verdicts[@]}"
[[ ! $rehearsal ]] || report "This was a rehearsal without a card: its figures mean nothing."
((${#spoilt[@]} == 0)) || die "these did not pass: ${spoilt[*]}. The logs are in $out."
