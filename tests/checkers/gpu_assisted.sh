#!/usr/bin/env bash
# Runs a program, and again if it crashes. On a busy machine, GPU-assisted validation 1.4.341 may
# revisit a finished submission whose command buffer has been freed, and follow a null pointer in
# CommandBufferSubState::PostSubmit. What it finds raises SIGTRAP instead, and is never retried.
segmentation_fault=139
"$@"
status=$?
((status == segmentation_fault)) || exit "$status"
echo "The program crashed under GPU-assisted validation, so it runs once more." >&2
exec "$@"
