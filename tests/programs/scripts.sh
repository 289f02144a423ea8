#!/usr/bin/env bash
# What the scripts say and do when something is missing. Usage: scripts.sh SOURCE_FOLDER

scripts=$1/scripts
# shellcheck source=tests/programs/support.sh
source "$(dirname "$0")/support.sh"
export DLPAR_NO_INSTALL=1

# A machine with a shell and nothing to build with.
mkdir bare
for tool in bash dirname; do ln -s "$(command -v $tool)" bare/; done
for script in demo test; do
  refuses "missing, by their Debian names: cmake g++ ninja-build" \
    env -u CXX PATH="$PWD/bare" CDPATH=. "$scripts/$script.sh"
  grep -q "Not installing" err || fail "$script.sh did not say why it installs nothing"
done

refuses "there is no CUDA device" env PATH="$PWD/bare" "$scripts/gpu-check.sh"

# A mirror on this disk, which curl can read and wget cannot.
if ! command -v curl >/dev/null; then
  echo "The download is not tested: there is no curl."
  exit
fi
mkdir mirror
export FASHION_MNIST_URL=file://$PWD/mirror
refuses "cannot be downloaded" "$scripts/fetch-fashion-mnist.sh" data
make_split mirror t10k 3
refuses "does not unpack to the SHA-256 sum" "$scripts/fetch-fashion-mnist.sh" data
[[ -z $(ls data) ]] || fail "a bad download was kept"
