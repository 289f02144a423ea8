#!/usr/bin/env bash
# From a text to its continuation. Usage: language_model.sh PROGRAM FIXTURE_FOLDER

program=$1
# shellcheck source=tests/programs/support.sh
source "$(dirname "$0")/support.sh"

for _ in {1..40}; do echo "The workers share the weights."; done >text
train=("$program" --text text --context 16 --batch 4 --json)

succeeds "${train[@]}" --steps 120 --workers 2 --save writer
holds "$(field loss) < 0.5 && $(field tokens_per_second) > 0 && $(field peak_rss_mb) > 0"
trained=$(field loss)
succeeds "${train[@]}" --model writer --steps 0 --workers 3 --plan model
holds "($(field loss) / $trained - 1)^2 < 1e-8"
succeeds "$program" --model writer --prompt "The workers " --generate 17 --temperature 0
[[ $(<out) == "The workers share the weights" ]] || fail "it wrote: $(<out)"
printf 'A\303\251\r\n' >short
succeeds "$program" --model writer --encode short --json
[[ $(<out) == '{"tokens":[65,195,169,10]}' ]] || fail "wrong tokens: $(<out)"

# A folder without a tokenizer, and a run that goes on from its checkpoint under another plan.
for i in {0..49}; do bytes $((i * i % 13)) 0; done >tokens
tune=("$program" --model "$2/llama" --tokens tokens --token-bytes 2 --context 7 --batch 2 --optimizer sgd
  --lr 0.1 --schedule constant --clip 0 --validation 0 --no-shuffle --json)
succeeds "${tune[@]}" --steps 6 --workers 1
whole=$(field loss)
succeeds "${tune[@]}" --steps 3 --workers 2 --plan data --checkpoint run
succeeds "${tune[@]}" --steps 6 --workers 3 --plan model --checkpoint run --save tuned
holds "($(field loss) / $whole - 1)^2 < 1e-8"
[[ -e tuned/config.json && -e tuned/model.safetensors ]] || fail "nothing was saved"

refuses "tokenizer.json" "$program" --model tuned --prompt The
refuses "from 1 to 12, not 16" "$program" --model "$2/gpt2" --tokens tokens --context 16
refuses "needs at least 17 tokens" "$program" --text short --context 16
refuses "not both" "${train[@]}" --tokens tokens
refuses "--validation" "${train[@]}" --validation 1
refuses "cannot make the folder" "${train[@]}" --save text
refuses "give --text" "$program" --prompt The
