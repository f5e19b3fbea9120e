#!/usr/bin/env bash
# What goes wrong on one rank of `yoke train` is told with its cause, and loses no work. The
# arguments are the launcher, up to its number of ranks.
set -euo pipefail
launcher=("$@")
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"

# Six pictures of 2x2 pixels.
mkdir -p data/{a,b}
echo iVBORw0KGgoAAAANSUhEUgAAAAIAAAACCAAAAABX3VL4AAAADklEQVR4nGMQaGD44AAABHYBwbLowq0AAAAASUVORK5CYII= |
    base64 -d | tee data/{a,b}/{1,2,3}.png >whole.png
train=("$YOKE_COMMAND" train mlp --data data --hidden 4 --batch 2 --no-shuffle)

# expect STATUS WORDS FIRST SECOND: runs two ranks, with these further options.
expect() {
    local status=0 first second
    read -ra first <<<"$3"
    read -ra second <<<"$4"
    timeout 120 "${launcher[@]}" 1 "${train[@]}" "${first[@]}" : -n 1 "${train[@]}" "${second[@]}" \
        >output 2>&1 || status=$?
    if ((status != $1)) || ! grep -q -e "$2" output; then
        echo "expected status $1 and '$2', but got $status and: $(<output)" >&2
        exit 1
    fi
}

# damage FILE BYTES: changes the byte so far before its end.
damage() {
    printf x | dd of="$1" bs=1 seek=$(($(stat -c %s "$1") - $2)) conv=notrunc status=none
}

expect 2 'rank 0 has no --flip, and rank 1 has --flip' '' --flip

# The same names, sizes and labels, but one picture has a further byte after its end.
cp -r data other
printf x >>other/b/3.png
expect 2 'rank 0 has training data of 6 samples.*rank 1 has training data of 6' '' '--data other'
cp whole.png other/b/3.png
expect 0 'step 2 ' '--steps 2 --checkpoint run' '--steps 2 --checkpoint run --data other'

expect 2 'rank 1: .*absent' '--resume run' '--resume absent'
cp run damaged
damage damaged 40
expect 2 'rank 1: .*damaged' '--resume run' '--resume damaged'
expect 0 'resuming after step 2' '--resume run --verify --epochs 1' \
    '--resume run --verify --epochs 1 --workers 1'

# The first rank cannot log step 1. Step 2 is in flight by then, so both ranks finish it.
ln -s absent/log log
expect 1 'rank 0: .*saved after step 2' '--checkpoint new --log log' '--checkpoint new'

# The first rank names the checkpoint that nobody asked for, and any rank's clock calls for it.
export XDG_STATE_HOME=$folder/state
expect 0 'left a checkpoint.* under the same launcher' '--checkpoint-seconds 1e-3' \
    '--checkpoint-seconds 1e-3'
left=(state/yoke/runs/*)
((${#left[@]} == 1))
expect 0 'saved weights' "--resume ${left[0]} --save weights" "--resume ${left[0]} --save weights"
