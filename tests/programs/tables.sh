#!/usr/bin/env bash
# The tutorial's programs, on tables as people have them. Usage: tables.sh EXAMPLES_FOLDER

regression=$1/regression
predict_rows=$1/predict_rows
# shellcheck source=tests/programs/support.sh
source "$(dirname "$0")/support.sh"

# learns BOUND TABLE COLUMN [FLAG...]: afresh, with a validation error below the bound.
learns() {
  rm -f run.safetensors
  succeeds "$regression" "${@:2}"
  grep -qE '^validation error: [0-9.e+-]+$' out || fail "$2: $(cat out)"
  holds "$(sed -n 's/^validation error: //p' out) < $1"
}

# line ROWS HEADER CELL: y = 2 x, and a third column that awk computes from the row i.
line() {
  awk "BEGIN {
    print \"y,x,$2\"
    for (i = 0; i < $1; ++i) { x = i * 37 % 101 / 50 - 1; print 2 * x \",\" x \",\" ($3) }
  }"
}

line 200 limit 500000 >constant.csv
learns 0.05 constant.csv y

line 161 depth 'i % 3' >odd.csv
learns 0.05 odd.csv y

line 200 depth 'i == 5 ? "1e20" : i % 7' >fill.csv
learns 0.1 fill.csv y
grep -qE "^the first row's y: -[12]\.[0-9]+$" out || fail "$(cat out)"

awk 'BEGIN {
  for (c = 0; c < 30; ++c) printf "c%d,", c
  print "x,y"
  for (i = 0; i < 300; ++i) {
    for (c = 0; c < 30; ++c) printf "%d,", c == i
    x = i * 37 % 101 / 50 - 1
    print x "," 2 * x
  }
}' >rare.csv
learns 0.1 rare.csv y

awk 'BEGIN {
  print "id,town,area,pool,price"
  for (i = 0; i < 400; ++i) {
    area = 50 + i * 37 % 101
    printf "H%d,%s,%d,%s,\"$%d,000\"\n", i, i % 2 ? "Old Town" : "Edwards", area,
      i % 9 ? "NA" : "Good", 2 * area + 100 * (i % 2)
  }
}' >houses.csv
refuses "column 1 (id) holds identifiers" "$regression" houses.csv price
grep -qF -- "--ignore" err || fail "no advice in: $(cat err)"
learns 4000 houses.csv price --ignore id

printf '%s\n' pool,area,note,town ',100,nice,Old Town' ',,,' 'Good,60,,Edwards' ',1e20,,Paris' >new.csv
succeeds "$predict_rows" model.safetensors new.csv
read -r -d '' first gaps third wild <out || true
holds "$first > 294000 && $first < 306000 && $third > 114000 && $third < 126000"
holds "$gaps > 200000 && $gaps < 300000 && $wild > 0 && $wild < 1e6"
printf '%s\n' pool,town ,Edwards >new.csv
refuses 'no column named "area"' "$predict_rows" model.safetensors new.csv
