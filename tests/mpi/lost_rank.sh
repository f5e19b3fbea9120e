#!/usr/bin/env bash
# A rank of `yoke train` is stopped, one is asked to end, and one is killed. The other must end each
# time, and the run must go on from its checkpoint with another number of ranks. The arguments are
# the launcher, up to its number of ranks.
set -euo pipefail
launcher=("$@")
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"

# 40 pictures of 4x4 bytes and their labels, in IDX.
printf '\0\0\10\3\0\0\0\50\0\0\0\4\0\0\0\4' >train-images-idx3-ubyte
printf '%s' {1000..1159} >>train-images-idx3-ubyte
printf '\0\0\10\1\0\0\0\50' >train-labels-idx1-ubyte
printf '\0\1\2\1%.0s' {1..10} >>train-labels-idx1-ubyte
train=("$YOKE_COMMAND" train mlp --data . --hidden 8 --batch 12 --optimizer sgd --momentum 0.9 --json)

fail() {
    echo "$1" >&2
    cat errors >&2
    exit 1
}

loss_at() {
    sed -n "s/.*\"step\":$1,\"loss\":\([^,}]*\).*/\1/p" "$2"
}

# interrupt SIGNAL: sends it to the second of two ranks, once every plan has had its first run,
# which --timeout does not bound. The last is the loss that the checkpoint after step 12 repeats on
# an epoch's short batch.
interrupt() {
    rm -f run second
    : >events
    local options=(--steps 1000000 --checkpoint run --checkpoint-every 3 --timeout 3)
    # shellcheck disable=SC2016 # The rank's own shell expands it.
    timeout 60 "${launcher[@]}" 1 "${train[@]}" "${options[@]}" : \
        -n 1 sh -c 'echo $$ >second; exec "$@"' - "${train[@]}" "${options[@]}" >events 2>errors &
    until grep -q '"step":13,' events; do
        kill -0 $! || fail "the run ended by itself"
        sleep 0.1
    done
    kill "-$1" "$(<second)"
    local status=0 start=$SECONDS
    wait $! || status=$?
    ((status != 0 && SECONDS - start < 30)) || fail "after SIG$1: status $status in $((SECONDS - start)) s"
}

# resume RANKS: ten further steps must end as a run on one rank that was never interrupted.
resume() {
    local last
    last=$(($(grep -c '"step"' events) + 10))
    "${launcher[@]}" "$1" "${train[@]}" --steps $last --resume run >resumed 2>errors || fail "no resuming"
    "${train[@]}" --steps $last >straight
    [[ -z $(loss_at 1 resumed) && $(grep -c '"done"' resumed) == 1 ]] || fail "$(<resumed)"
    awk -v a="$(loss_at $last resumed)" -v b="$(loss_at $last straight)" \
        'BEGIN { print a, b; exit !(b > 0 && (a / b - 1) ^ 2 < 1e-8) }' || fail "the losses differ"
}

interrupt STOP
grep -q 'rank 1 did not answer in 3 s' errors || fail "the stopped rank is not named"
resume 3
interrupt TERM
grep -q 'stopped after step' errors || fail "a signal to one rank has not stopped both in order"
interrupt KILL
resume 1
