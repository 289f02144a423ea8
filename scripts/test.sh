#!/usr/bin/env bash
# Builds everything into build/ and runs the tests. Arguments go to ctest, as in -R comm.

# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

ensure_dependencies ON
say "Building"
configure build -DDLPAR_BUILD_EXAMPLES=ON -DDLPAR_BUILD_TESTS=ON
compile build
say "Testing"
ctest --test-dir build --parallel "$(job_count)" --output-on-failure --no-tests=error "$@"
