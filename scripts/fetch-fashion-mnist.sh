#!/usr/bin/env bash
# Downloads Fashion-MNIST (Zalando Research, MIT licence) into a folder, and checks every file.
# FASHION_MNIST_URL names a mirror.

folder=${1:?usage: fetch-fashion-mnist.sh FOLDER}
[[ $folder == /* ]] || folder=$PWD/$folder
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

url=${FASHION_MNIST_URL:-http://fashion-mnist.s3-website.eu-central-1.amazonaws.com}

# The sums are of the unpacked files, since mirrors pack them differently.
sha256() { if has sha256sum; then sha256sum; else shasum -a 256; fi; }
is_intact() { [[ -f $1 && $(gzip -dc <"$1" 2>/dev/null | sha256) == "$2"* ]]; }

download() {
  if has curl; then
    curl --fail --silent --show-error --location --connect-timeout 20 --speed-time 60 -o "$2" "$1"
  elif has wget; then
    wget --no-verbose --tries=2 --timeout=60 -O "$2" "$1"
  else
    die "curl or wget is needed to download $1"
  fi
}

mkdir -p "$folder"
while read -r checksum name; do
  is_intact "$folder/$name" "$checksum" && continue
  say "Downloading $url/$name"
  partial=$folder/$name.part
  trap 'rm -f "$partial"' EXIT
  download "$url/$name" "$partial" ||
    die "Fashion-MNIST is missing and cannot be downloaded. Install Debian's" \
      "dataset-fashion-mnist, or put $name and its three siblings in $folder."
  is_intact "$partial" "$checksum" || die "$url/$name does not unpack to the SHA-256 sum $checksum"
  mv "$partial" "$folder/$name"
done <<'SUMS'
5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b t10k-images-idx3-ubyte.gz
0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34 t10k-labels-idx1-ubyte.gz
c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888 train-images-idx3-ubyte.gz
bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9 train-labels-idx1-ubyte.gz
SUMS
