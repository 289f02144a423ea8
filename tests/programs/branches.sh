#!/usr/bin/env bash
# The U-Net, the two towers and the GAN learn, and three workers equal one.
# Usage: branches.sh EXAMPLES_FOLDER

examples=$1
# shellcheck source=tests/programs/support.sh
source "$(dirname "$0")/support.sh"

make_split data train 60
make_split data t10k 20

for name in unet two_towers gan; do
  [[ -x $examples/$name ]] || continue
  run=("$examples/$name" --data data --batch 12)
  succeeds "${run[@]}" --steps 3 --workers 1 --save early
  alone=$(field loss)
  succeeds "${run[@]}" --steps 3 --workers 3 --plan model --save early
  holds "($(field loss) / $alone - 1)^2 < 1e-6"
  succeeds "${run[@]}" --steps 5 --workers 1 --reproducible --save one
  succeeds "${run[@]}" --steps 5 --workers 3 --reproducible --save three
  cmp one three || fail "$name differs on three workers"

  succeeds "${run[@]}" --steps 150 --workers 2 --save "$name"
  case $name in
  # A band's place is out of the network's sight. To know only how common the classes are gives 0.42.
  unet) holds "$(field loss) < 0.25" ;;
  two_towers) holds "$(field same_accuracy) > 0.9 && $(field kind_accuracy) > 0.9" ;;
  gan) holds "$(field distance_of_means) < 0.2" ;;
  esac
done

[[ -x $examples/serve ]] || exit 0
succeeds "$examples/serve" two_towers towers.onnx
grep -qF 'gives kind[10]' out || fail "the outputs have lost their names: $(cat out)"
succeeds "$examples/fashion_mnist" --data data --epochs 1 --onnx cnn.onnx
[[ -s towers.onnx && -s cnn.onnx ]] || fail "an ONNX file is missing"
