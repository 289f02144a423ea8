#!/usr/bin/env bash
# On a machine with a card: the GPU tests on the real libraries, then under compute-sanitizer, then
# train_step beside PyTorch. It needs nvcc, CMake and g++, but no network, and installs nothing.
#
# With --pack, on a machine that can build dlpar, it copies the other libraries that it needs into
# build/gpu-pack. Take that folder along. PYTHON names a Python that has torch.

# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"
pack=$root/build/gpu-pack
folder=build/gpu

make_pack() {
  ensure_dependencies ON
  configure build
  local eigen json zlib
  cached() { sed -n "s/^$1:[A-Z]*=//p" build/CMakeCache.txt; }
  eigen=$(cached Eigen3_DIR) json=$(cached nlohmann_json_DIR) zlib=$(cached ZLIB_INCLUDE_DIR)
  rm -rf "$pack"
  mkdir -p "$pack"/{include,lib,share/cmake,share/eigen3}
  cp -rL "$eigen" "$pack/share/eigen3/cmake"
  cp -rL "$json" "$pack/share/cmake/nlohmann_json"
  cp -rL "$eigen/../../../include/eigen3" "$json/../../../include/nlohmann" "$zlib"/z{lib,conf}.h \
    "$(cached CLI11_INCLUDE_DIR)/CLI" "$(cached DOCTEST_INCLUDE_DIR)/doctest" "$pack/include"
  zlib=$(cached ZLIB_LIBRARY_RELEASE)
  cp -L "${zlib%.*}.a" "$(cached LIBZIP_LIBRARY)"* "$pack/lib"
  cp -L "$(cached LIBZIP_INCLUDE_DIR)"/zip{,conf}.h "$pack/include"
  say "Packed $(du -sh "$pack")"
}

case ${1:-} in
--pack)
  make_pack
  exit
  ;;
"") ;;
*) die "the only option is --pack" ;;
esac

# Before the build, which takes minutes.
if ! { has nvidia-smi && nvidia-smi -L | grep '^GPU' >&2; }; then die "there is no CUDA device"; fi
has nvcc || [[ ${CUDACXX:-} ]] || die "nvcc is not on the PATH"
architecture=$(nvidia-smi --query-gpu=compute_cap --format=csv,noheader | sed -n '1s/\.//p')

say "Building for sm_$architecture"
configure $folder -DDLPAR_NVCC=ON -DCMAKE_CUDA_ARCHITECTURES="$architecture" -DCMAKE_PREFIX_PATH="$pack"
compile $folder cuda_test_on_device gpu_tour train_step_cuda

say "Tests"
$folder/tests/cuda_test_on_device
$folder/examples/gpu_tour

left_out=()
if has compute-sanitizer; then
  say "compute-sanitizer"
  # Two tests ask for what does not exist, so calls that fail are not errors here.
  compute-sanitizer --error-exitcode 1 --report-api-errors no $folder/tests/cuda_test_on_device \
    -tc='odd windows*,layers that are large*,device tensors*,modes that change*'
else
  left_out+=(compute-sanitizer)
fi

say "Speed"
python=${PYTHON:-python3}
"$python" -c 'import torch; assert torch.cuda.is_available()' 2>/dev/null || left_out+=("PyTorch with CUDA")
for net in fashion alexnet; do
  for precision in "" --tf32; do
    flags=(--net "$net" --batch 128 --device cuda ${precision:+"$precision"})
    echo "$net ${precision:---fp32}"
    $folder/benchmarks/train_step_cuda "${flags[@]}" --steps 50 --json
    [[ ${left_out[*]} == *PyTorch* ]] || "$python" benchmarks/pytorch_peer.py "${flags[@]}" --runs 50
  done
done

((${#left_out[@]} == 0)) || die "the rest has passed, but this machine lacks: ${left_out[*]}"
say "All has passed"
