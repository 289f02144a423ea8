#!/usr/bin/env bash
# Checks the format and runs the linters. It needs a configured build/, and the tools that .ci/run
# installs. With --fix it only rewrites the format.

# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"
PATH=$root/build/lint-tools/bin:$PATH

sources() { git ls-files --cached --others --exclude-standard -z -- "$@"; }

if [[ ${1:-} == --fix ]]; then
  sources '*.hpp' '*.cpp' '*.h' '*.cu' '*.cuh' | xargs -0 clang-format-19 -i
  ruff format --quiet .
  exit
fi

say "Format"
sources '*.hpp' '*.cpp' '*.h' '*.cu' '*.cuh' | xargs -0 clang-format-19 --dry-run --Werror
ruff format --check --quiet .

say "Shell and Python"
sources '*.sh' .ci/run | xargs -0 shellcheck --external-sources
ruff check --quiet .
mypy benchmarks

say "clang-tidy"
# Version 22 passes over system headers, which makes it three times as fast as 19.
# Headers are checked through the sources that include them. Files that are not in the build, such
# as the tests' separate projects, borrow the flags of their nearest neighbour.
# doctest's macros use __COUNTER__, which counts as an extension from C2y.
tidy=(clang-tidy-22 -p build --quiet --extra-arg=-Wno-c2y-extensions)
left_out=()
grep -q cuda_test build/compile_commands.json || left_out+=(':!*cuda*' ':!*gpu*')
sources '*.cpp' "${left_out[@]}" | xargs -0 -n 1 -P "$(job_count)" "${tidy[@]}" 2> >(
  grep -v ' generated\.$' >&2
)
