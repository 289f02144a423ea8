#!/usr/bin/env bash
# Builds the Fashion-MNIST example into build/ and trains it on all cores.
# Arguments go to the example, as in --plan data --workers 3.

caller=$PWD
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

packaged=/usr/share/datasets/fashion-mnist
downloaded=$root/build/fashion-mnist
needs_data=true
for argument; do
  case $argument in --data | --data=* | --help | -h) needs_data=false ;; esac
done

# The download ends with this file.
if $needs_data && [[ ! -d $packaged && ! -f $downloaded/train-labels-idx1-ubyte.gz ]]; then
  wanted+=(dataset-fashion-mnist)
fi
ensure_dependencies OFF
if $needs_data && [[ ! -d $packaged ]]; then
  scripts/fetch-fashion-mnist.sh "$downloaded"
  set -- --data "$downloaded" "$@"
fi

say "Building"
# An existing build keeps its tests.
if [[ -f build/CMakeCache.txt ]]; then configure build; else configure build -DDLPAR_BUILD_TESTS=OFF; fi
compile build fashion_mnist
say "Training"
cd "$caller"
exec "$root/build/examples/fashion_mnist" --epochs 5 "$@"
