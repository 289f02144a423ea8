#!/usr/bin/env bash
# Builds the programs that gpu-check.sh runs, and packs them into build/gpu-pack with the libraries
# that a machine with a card may lack.

# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"
export LC_ALL=C
pack=build/gpu-pack
most_mib=64 # with the sources
programs=(tests/cuda_test_on_device examples/gpu_tour benchmarks/train_step_cuda)
# These must be the other machine's own, to suit its loader and its driver.
system='c|m|dl|rt|pthread|util|resolv|mvec|stdc\+\+|gcc_s'
nvidia='cuda|cudart|cublas|cublasLt|cudnn[a-z_]*|nccl|nvrtc|nvJitLink|nvidia-[a-z-]*'

# A failure must not leave an older pack to be taken for the new one.
rm -rf $pack
configure build -DDLPAR_NVCC=ON
compile build "${programs[@]##*/}"

contents=$(mktemp -d)
trap 'rm -rf "$contents"' EXIT
mkdir "$contents"/{bin,lib}
for program in "${programs[@]/#/build/}"; do
  dynamic=$(readelf --dynamic "$program")
  [[ $dynamic == *"[libcudnn.so"* ]] ||
    die "$program was built without cuDNN. Add where it is to CMAKE_PREFIX_PATH."
  # Unlike a RUNPATH, it would come before the folders that the check chooses.
  [[ $dynamic != *"(RPATH)"* ]] || die "$program has an RPATH. Link it with -Wl,--enable-new-dtags."
  strip -o "$contents/bin/${program##*/}" "$program"
  libraries=$(ldd "$program")
  while read -r name arrow file; do
    [[ $arrow == "=>" && ! $name =~ ^lib($system|$nvidia)\.so && $name != */* ]] || continue
    [[ $file != "not found" ]] || die "$program needs $name, which is not found"
    cp -L "${file% (*}" "$contents/lib/$name"
  done <<<"$libraries"
done

mkdir -p $pack
tar -czf $pack/programs.tar.gz -C "$contents" bin lib
bytes=$({
  git ls-files -z --cached --others --exclude-standard
  printf '%s\0' $pack/programs.tar.gz
} | tar -c --null --files-from=- --ignore-failed-read | wc -c)
mib=$(((bytes + (1 << 20) - 1) >> 20))
if ((mib > most_mib)); then
  rm -rf $pack
  die "the pack and the sources take $mib MiB, which is more than $most_mib"
fi
say "Packed $pack. With the sources it takes $mib of $most_mib MiB."
