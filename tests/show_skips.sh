#!/usr/bin/env bash
# show_skips.sh PROGRAM ARGUMENT...
# Runs a cmocka program, which counts a skipped test as a success. Exits with 77, which CTest shows as
# skipped, if nothing failed and the program either passed no test or lacked cooperative matrices.
set -uo pipefail
log=$(mktemp)
trap 'rm -f "$log"' EXIT

"$@" 2>&1 | tee "$log" || exit
if grep -q '^Skipped for lack of cooperative matrices' "$log" ||
    { grep -q '^\[  SKIPPED \]' "$log" && ! grep -q '^\[       OK \]' "$log"; }; then
    exit 77
fi
