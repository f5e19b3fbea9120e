#!/usr/bin/env bash
# Runs a command, and fails if Oclgrind reports anything, which by itself it only prints.
set -euo pipefail
log=$(mktemp)
trap 'rm "$log"' EXIT

"$@" 2>&1 | tee "$log"
! grep -qE $'^\tKernel: |OpenCL runtime error detected|OCLGRIND FATAL ERROR' "$log"
