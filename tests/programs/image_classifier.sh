#!/usr/bin/env bash
# From a folder of photos to predictions. Usage: image_classifier.sh PROGRAM FIXTURE_FOLDER

classifier=$1
# shellcheck source=tests/programs/support.sh
source "$(dirname "$0")/support.sh"

mkdir -p photos/{colour,"grey scale"}
for i in 1 2 3 4 5; do
  cp "$2/rgb.jpg" "photos/colour/$i.JPG"
  cp "$2/grey16.png" "photos/grey scale/$i.png"
done
echo notes >photos/colour/notes.txt
head -c 200 "$2/rgb.jpg" >photos/colour/cut.jpg
train=("$classifier" --train photos --size 16 --batch 8 --validation 0.2 --workers 2 --json)

refuses "cut.jpg" "${train[@]}" --model model --validation 0 --epochs 1
[[ ! -e model ]] || fail "a failed run has written a model"
succeeds "${train[@]}" --model first --skip-corrupt --epochs 2 --checkpoint run --logs logs
holds "$(field skipped) == 1 && $(field validation_samples) == 2"
succeeds "${train[@]}" --model first --skip-corrupt --epochs 3 --checkpoint run --logs logs --workers 3 --plan model
holds "$(grep -c validation/accuracy logs/log.csv) == 3 && $(grep -c '^epoch' err) == 1"

cp first good
mv photos/colour photos/color
refuses 'was "colour", and is now "color"' "${train[@]}" --model first --skip-corrupt --epochs 3 --checkpoint run
cmp first good
mv photos/color photos/colour

# The model is the best epoch's, and again when the finished run is resumed.
for _ in 1 2; do
  succeeds "${train[@]}" --model patient --skip-corrupt --epochs 30 --lr 0.1 --patience 1 --checkpoint stops
  best=${best:-$(sed -n 's/^validation accuracy.*loss //p' err | sort -g | head -n 1)}
  holds "$(field epochs) < 30 && ($(field validation_loss) / $best - 1)^2 < 1e-8"
done

succeeds "${train[@]}" --model model --skip-corrupt --epochs 30 --lr 0.003 --init first --only-head
grep -q "loaded 102 tensors" err || fail "no report of the load: $(cat err)"
succeeds "$classifier" --model model "$2/grey16.png" "$2/rgb.jpg"
[[ $(cut -f 1 out) == $'grey scale\ncolour' ]] || fail "wrong predictions: $(cat out)"

succeeds "$classifier" --model model "photos/grey scale"
holds "$(grep -c '^grey scale' out) == 5"

mkdir -p others/colour
cp "$2/rgb.jpg" others/colour
succeeds "${train[@]}" --model weighted --skip-corrupt --epochs 10 --validation-folder others --class-weights balanced
holds "$(field validation_samples) == 1"
grep -Eq '^ +5 +0  grey scale$' err || fail "no class counts: $(cat err)"
grep -Eq '^ +[01].000 +[01] +1  colour$' err || fail "no recall: $(cat err)"
refuses "training photo too" "${train[@]}" --model weighted --skip-corrupt --validation-folder photos
refuses "3 numbers" "${train[@]}" --model weighted --skip-corrupt --class-weights 1,2,3
refuses "--class-weights" "${train[@]}" --model weighted --skip-corrupt --class-weights '1;2'

mkdir timm
cp first timm/model.safetensors
echo '{"architecture": "resnet18", "pretrained_cfg": {"input_size": [3, 20, 20], "crop_pct": 0.5, "mean": [0.25], "std": [1]}}' >timm/config.json
succeeds "$classifier" --train photos --skip-corrupt --epochs 0 --init timm --model from-timm
grep -aq 'resize_to=40' from-timm || fail "timm's preprocessing is not followed"

succeeds "$classifier" --model run --size 16 --logits "$2/rgb.jpg"
holds "$(awk -F '\t' '{ print NF }' out) == 5"
refuses "layer1.0.conv1.weight is" "$classifier" --model run --net resnet50 "$2/rgb.jpg"
refuses "nowhere.jpg" "$classifier" --model model nowhere.jpg
refuses "needs --init" "${train[@]}" --model model --only-head

succeeds "${train[@]}" --model tuned --skip-corrupt --epochs 30 --lr 0.01 --init "$2/vit" --plan model
succeeds "$classifier" --model tuned "$2/grey16.png" "$2/rgb.jpg"
[[ $(cut -f 1 out) == $'grey scale\ncolour' ]] || fail "wrong predictions of ViT: $(cat out)"
refuses "Hugging Face folder" "${train[@]}" --model tuned --net vit
