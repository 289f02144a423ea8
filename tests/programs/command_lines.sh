#!/usr/bin/env bash
# The interfaces that scripts rely on. Usage: command_lines.sh BUILD_FOLDER

example=$1/examples/fashion_mnist
train_step=$1/benchmarks/train_step
layers=$1/benchmarks/layers
# shellcheck source=tests/programs/support.sh
source "$(dirname "$0")/support.sh"

make_split data train 50
make_split data t10k 13

succeeds "$example" --data data --epochs 6 --batch 16 --workers 3 --save trained --json
holds "$(field test_accuracy) == 1 && $(field test_samples) == 13 && $(field images_per_second) > 0"
holds "$(wc -l <out) == 1 && $(grep -c '^epoch' err) >= 6"
grep -q " images/s " err || fail "the progress bar does not count images: $(cat err)"
trained_loss=$(field test_loss)

# Evaluating needs no training files, and saving again gives the same bytes.
make_split only-test t10k 13
succeeds "$example" --data only-test --epochs 0 --init trained --save again --workers 2 --json
holds "($(field test_loss) - $trained_loss)^2 < 1e-10"
cmp trained again

one_step=("$example" --data data --epochs 1 --no-shuffle --schedule constant --json)
succeeds "${one_step[@]}" --workers 1
alone=$(field test_loss)
for plan in data model hybrid; do
  for comm in auto ring butterfly halving-doubling tree one-to-all native parameter-server; do
    succeeds "${one_step[@]}" --workers 3 --plan $plan --comm $comm
    holds "($(field test_loss) - $alone)^2 < 1e-10"
  done
done
succeeds "${one_step[@]}" --workers 5 --comm parameter-server --servers 2 --overlap on
holds "($(field test_loss) - $alone)^2 < 1e-10"
for flags in "--scheme take-turns --cut 3" "--scheme slices --group-size 2" \
  "--plan data --sharding gradients --micro-batches 3"; do
  # shellcheck disable=SC2086
  succeeds "${one_step[@]}" --workers 4 $flags
  holds "($(field test_loss) - $alone)^2 < 1e-10"
done
succeeds "${one_step[@]}" --workers 4 --scheme slices --variable-batch --epochs 2 --test-each-epoch
holds "$(wc -l <out) == 2 && $(field test_loss) < $alone"
refuses "need --plan hybrid" "${one_step[@]}" --plan data --variable-batch
refuses "groups of 2 do not divide 3" "${one_step[@]}" --workers 3 --group-size 2
for comm in asynchronous-server butterfly-mixing; do
  # On a busy machine, gradients can be too stale for the usual rate.
  succeeds "$example" --data data --epochs 20 --lr 0.02 --batch 16 --workers 3 --comm $comm --json
  holds "$(field test_accuracy) == 1"
  refuses "use DataParallel" "$example" --data data --workers 2 --comm $comm --plan hybrid
done
succeeds "${one_step[@]}" --seed 1
holds "($(field test_loss) - $alone)^2 > 1e-10"

refuses "--workers" "$example" --workers 0
refuses "--batch" "$example" --batch 1.5
refuses "--seed" "$example" --seed -1
refuses "ring" "$example" --comm star
refuses "--servers needs" "$example" --data data --servers 1
refuses "from 0 to 1 ranks that only serve" "$example" --data data --workers 2 --comm parameter-server --servers 2
refuses "lr must be" "$example" --data data --lr nan
refuses "not finite" "$example" --data data --lr 1e12 --batch 8 --save trained
refuses "not finite" "$example" --data data --epochs 1 --batch 50 --micro-batches 5 --lr 1e300 --save trained
refuses "not finite" "$example" --data data --epochs 1 --batch 50 --lr 1e30 --save trained
refuses "the checkpoint too" "$example" --data data --save same --checkpoint ./same
[[ ! -e same ]] || fail "a run that was refused has written a file"
refuses "nowhere: cannot list" "$example" --data nowhere
refuses "no train-images" "$example" --data only-test
refuses "nowhere/model: cannot write" "$example" --data data --save nowhere/model
refuses "not a safetensors file" "$example" --data data --init data/train-labels-idx1-ubyte
refuses "DLPAR_ISA=mmx" env DLPAR_ISA=mmx "$example" --data data --json
[[ ! -s out ]] || fail "an error went to standard output"
cmp trained again
bytes 0 0 8 1 0 0 0 13 0 0 0 0 0 0 0 0 0 0 0 0 10 >only-test/t10k-labels-idx1-ubyte
refuses "label 10 at sample 12" "$example" --data only-test --epochs 0

# A finished run goes on for more epochs, on other workers, and can be tested as it stands.
steady=("$example" --data data --net resnet --batch 16 --schedule constant --json)
succeeds "${steady[@]}" --epochs 1 --workers 3 --plan model --checkpoint run --checkpoint-every 3
succeeds "${steady[@]}" --epochs 2 --workers 2 --plan data --checkpoint run
holds "$(grep -c '^epoch 2/2 100%' err) == 1 && $(grep -c '^epoch 1/' err) == 0"
grep -q "^run: resuming at step 4 of 8" err || fail "no word of resuming: $(cat err)"
resumed=$(field test_loss)
refuses "is now Sgd lr=0.01" "${steady[@]}" --epochs 2 --lr 0.01 --checkpoint run
refuses "did not start from" "${steady[@]}" --epochs 2 --init run --checkpoint run
refuses "is a checkpoint" "${steady[@]}" --epochs 1 --save run
succeeds "${steady[@]}" --epochs 0 --workers 2 --plan data --checkpoint run
holds "$(field test_loss) == $resumed"
refuses "a batch of 16" "${steady[@]}" --epochs 3 --batch 8 --checkpoint run
make_split more train 60
make_split more t10k 13
resnet=("$example" --net resnet --batch 16 --schedule constant --epochs 3 --checkpoint run)
refuses "50 samples" "${resnet[@]}" --data more
succeeds "${resnet[@]}" --data more --allow-other-data
refuses "needs --checkpoint" "${steady[@]}" --checkpoint-every 2
refuses "not a checkpoint" "$example" --data data --checkpoint trained
cmp trained again

for ((i = 0; i < 400; ++i)); do
  echo "$((i * 7 % 200));$((i % 5));$((i * 7 % 200 / 10 + 2 * (i % 5)))"
done | sed '1i area;rooms;price' >houses.csv
succeeds "$1/examples/regression" houses.csv price
holds "$(sed -n 's/^validation error: //p' out) < 1"
mv out first
succeeds "$1/examples/regression" houses.csv price
holds "$(grep -c resuming err) == 1 && $(grep -c '^epoch' err) == 0"
cmp first out
cp model.safetensors good
refuses 'was "price", and is now "area"' "$1/examples/regression" houses.csv area
sed -i '2s/.*/1;2;3/' houses.csv
refuses "other data" "$1/examples/regression" houses.csv price
cmp model.safetensors good
refuses 'no column named "cost"' "$1/examples/regression" houses.csv cost

succeeds "$1/examples/embedding"
read -r _ accuracy _ <out
holds "$accuracy > 0.99"

succeeds "$1/examples/bfloat16_gradients"
read -r -d '' _ _ _ full _ _ _ _ accuracy half _ <out || true
holds "$half < 0.51 * $full && ${accuracy%,} > 0.95"

succeeds "$1/examples/wide_softmax" --workers 3 --classes 500 --batch 64 --json
holds "$(field top_5) >= $(field top_1) && $(field top_1) > 0.5"
# With two workers: the inputs of the three linear layers twice, and the convolutions' weights.
succeeds "$1/examples/one_weird_trick" --workers 2 --images 2 --steps 1 --only slices --json
holds "($(field values_sent) - 2 * 2 * (9216 + 4096 + 4096) - 2469696)^2 < 200^2"

succeeds "$train_step" --net fashion --batch 5 --workers 2 --plan data --comm butterfly --steps 1 --json
holds "$(field images_per_second) > 0 && $(field peak_rss_mb) > 0"
refuses "alexnet" "$train_step" --net lenet
succeeds "$layers" --net fashion --batch 2 --runs 1 --only 3 --json
holds "$(field all_ms) > 0"
