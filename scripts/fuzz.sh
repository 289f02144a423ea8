#!/usr/bin/env bash
# Runs libFuzzer on the parsers, one after another, under the address and undefined-behaviour
# sanitizers. Usage: fuzz.sh [SECONDS] [TARGET...]; by default 600 seconds for each of them all.
# Each corpus and any finding stay in build/fuzz.

# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"
folder=build/fuzz
files=$root/tests/fixtures/files
all=(numpy csv cifar idx safetensors image json journal transform tokens tokenizer folder text)

seconds=600
if [[ ${1:-} =~ ^[1-9][0-9]*$ ]]; then
  seconds=$1
  shift
fi
(($#)) || set -- "${all[@]}"
for target; do
  [[ " ${all[*]} " == *" $target "* ]] || die "there is no target $target; there are: ${all[*]}"
done

# Writes into the current folder.
make_seeds() {
  case $1 in
  numpy) cp "$files"/*.np[yz] . ;;
  csv)
    printf 'Title\n\n,a,"b ""c""",kind\n0,1.5,-2e3,dog\n1,NA,True,"cat"\n' >commas
    printf '\xef\xbb\xbfsep=;\r\na;b;kind\r\n1,5;1.234,5;0\r\n+3;4;2\r\n' >semicolons
    printf '# x y z\n1 2\t3\n4 5 -6\n' >spaces
    printf '\xff\xfe1\0\t\0002\0\n\0' >utf16
    gzip -nc commas >compressed
    ;;
  cifar)
    head -c 3073 /dev/zero >ten
    head -c 3074 /dev/zero >hundred
    seq 10 >names
    ;;
  idx)
    printf '\0\0\10\2\0\0\0\2\0\0\0\3abcdef' >plain
    gzip -nc plain >compressed
    gzip -nc compressed >twice
    ;;
  safetensors)
    local header='{"__metadata__":{"dlpar.model":"1","dlpar.class.0":"v","dlpar.note.k":"v"},"a":{"dtype":"F16","shape":[2],"data_offsets":[0,4]},'
    header+='"b":{"dtype":"F32","shape":[],"data_offsets":[4,8],"x":[null]}}'
    printf '%b\0\0\0\0\0\0\0%s12345678' "$(printf '\\x%x' ${#header})" "$header" >small
    cp "$files"/../checkpoint_v1.safetensors .
    ;;
  image)
    cp "$files"/*.{jpg,png} .
    printf 'MM\0*\0\0\0\10\0\1\1\22\0\3\0\0\0\1\0\6\0\0' >exif
    ;;
  json)
    cp "$files"/profile_v1.json "$root"/examples/network.json .
    ;;
  journal)
    {
      echo '{"dlpar.journal": 1, "seed": "0"}'
      printf '{"trial": %d, "resource": 1, "loss": 0.5, "seconds": 1, "point": [0.25]}\n' {0..8}
      echo '{"trial": 0, "resource": 3, "failure": "why", "seconds": 1, "point": [0.25]}'
    } >lines
    ;;
  transform)
    printf '%s ' channels=3 height=4 width=9 resize=shorter_side resize_to=5 >text
    printf '%s' 'interpolation=bicubic mean=0.5,1e-3,2 deviation=1' >>text
    printf '%s\n' 'table 1 named' 'numbers "a" 1 2 0 3 1' 'categories "b" "" 0.5 "c%20" 0.5' \
      'unused "d"' 'target "y" 0 1' >table
    ;;
  tokens)
    printf '\1\0\2\0\3\0\4\0' >bare
    { printf '\x88\xd8\x34\1\1\0\0\0\4\0\0\0' && head -c 1012 /dev/zero && cat bare; } >llmc
    printf '\x93NUMPY\1\0\x37\0%s\n\1\2\3' "{'descr':'|u1','fortran_order':False,'shape':(3,),}   " >numpy
    ;;
  tokenizer)
    local vocabulary='{"a":0,"b":1,"Ġ":2,"ab":3,"Ġab":4,"1":5,"2":6,"Ã":7,"©":8,"l":9,"Ċ":10,"\u0027":11}'
    printf '%s' '{"model":{"type":"BPE","ignore_merges":true,"merges":["a b",["Ġ","ab"]],"vocab":' \
      "$vocabulary"'},"added_tokens":[{"id":12,"content":"<s>","lstrip":true},{"id":13,"content":"<e>"}],' \
      '"pre_tokenizer":{"type":"Sequence","pretokenizers":[{"type":"Digits"},{"type":"Split",' \
      '"behavior":"Isolated","pattern":{"Regex":"[^\\s\\p{L}]+|\\S"}},{"type":"ByteLevel"}]},' \
      '"post_processor":{"type":"TemplateProcessing","single":[{"SpecialToken":{"id":"s"}},' \
      '{"Sequence":{}}],"special_tokens":{"s":{"ids":[12]}}}}' >whole
    printf '%s\0' "$vocabulary" $'#version: 0.2\na b\nĠ ab' \
      '{"add_bos_token":true,"bos_token":"<s>","added_tokens_decoder":{"12":{"content":"<s>"}}}' \
      '{"<e>":13}' '{"eos_token":{"content":"b"},"additional_special_tokens":["a"]}' >folder
    ;;
  folder)
    cp "$files"/gpt2/config.json gpt2
    printf '%s\0' "$(<"$files"/llama/config.json)" "$(<"$files"/llama/model.safetensors.index.json)" >llama
    printf '%s\0' "$(<"$files"/vit/config.json)" "" "$(<"$files"/vit/preprocessor_config.json)" >vit
    ;;
  text) printf "It's 12 o'clock  in 東京.\r\n<|endoftext|>" >plain ;;
  esac
}

has clang++-19 || apt_install clang-19 libclang-rt-19-dev || die "clang-19 and its runtime are needed"
ensure_dependencies ON
say "Building"
configure $folder -DCMAKE_CXX_COMPILER=clang++-19 -DDLPAR_BUILD_EXAMPLES=OFF \
  -DDLPAR_SANITIZE=address,undefined,fuzzer-no-link
compile $folder fuzz

for target; do
  say "Fuzzing $target for $seconds seconds"
  corpus=$folder/corpus/$target log=$folder/$target.log
  mkdir -p "$corpus"
  (cd "$corpus" && make_seeds "$target")
  if ! $folder/tests/fuzz --target="$target" -max_total_time="$seconds" -max_len=8192 -timeout=60 \
    -artifact_prefix="$folder/$target-" "$corpus" >"$log" 2>&1; then
    tail -n 60 "$log" >&2
    die "$target has failed; all of the output is in $log"
  fi
  grep DONE "$log" >&2
done
say "Nothing was found"
