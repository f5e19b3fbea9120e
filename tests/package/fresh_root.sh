#!/usr/bin/env bash
# fresh_root.sh FOLDER [MIRROR]
# As root, makes a minimal Debian 12, or the release that YOKE_RELEASE names, in FOLDER with
# debootstrap. In one copy of it each, runs the README's two commands on the last commit. In a third,
# installs the .deb and uses it.
# shellcheck disable=SC2016 # The shell inside expands those.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
folder=$(realpath -m "$1")

# inside NAME COMMAND: the mounts end with the command.
inside() {
    unshare --mount sh -ec 'mount -t proc proc "$0/proc"; mount --rbind /dev "$0/dev"; mount --rbind /sys "$0/sys"
        exec chroot "$0" env -i HOME=/root PATH=/usr/sbin:/usr/bin bash -ec "$1"' "$folder/$1" "$2"
}

copy_root() {
    cp -a "$folder/base" "$folder/$1"
    git clone --quiet "$root" "$folder/$1/yoke"
}

[[ -d $folder/base ]] || debootstrap --variant=minbase "${YOKE_RELEASE:-bookworm}" "$folder/base" "${@:2}"

copy_root quickstart
inside quickstart /yoke/scripts/quickstart
copy_root test
inside test /yoke/scripts/test
inside test 'apt-get -qq install --no-install-recommends dpkg-dev file
    cd /yoke; cmake -B build; cpack --config build/CPackConfig.cmake -B build'

# The command must run with no more than the package brings.
copy_root installed
cp "$folder"/test/yoke/build/*.deb "$folder/installed"
inside installed 'apt-get -qq update; DEBIAN_FRONTEND=noninteractive apt-get -qq install /*.deb
    yoke check training.mlp.f32 --devices vulkan:0,vulkan:0
    source /yoke/scripts/setup.sh
    require_packages "${build_packages[@]}" "${data_packages[@]}" git libopenmpi-dev python3
    mkdir /user; cd /user; /yoke/tests/package/consumers.sh /usr /yoke'
