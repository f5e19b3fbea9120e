#!/usr/bin/env bash
# consumers.sh PREFIX REPOSITORY
# Builds and runs the samples of the installed manual's install.md in the current folder, against the
# Yoke in PREFIX and against a git repository of it. Then runs the installed command.
set -euo pipefail
prefix=$1 repository=$2
export YOKE_DEVICES=vulkan:0,vulkan:0

# Each block whose fence names a file goes into that file.
awk '/^```/ { file = $2; next } file { print > file }' "$prefix/share/doc/yoke/docs/install.md"

# expect OUTPUT COMMAND...
expect() {
    echo "---- ${*:2}"
    diff <(printf '%b\n' "$1") <("${@:2}" || echo "status $?")
}

# The line is 3x + 1, and each device gets two of the four points in each of 30 steps.
trains() {
    expect 'device 0: 60 samples\ndevice 1: 60 samples\nslope 3.000' "$@" "$YOKE_DEVICES"
}

# build_project FOLDER LISTS OPTION...
build_project() {
    mkdir "$1"
    cp train.c "$1"
    cp "$2" "$1/CMakeLists.txt"
    cmake -S "$1" -B "$1/build" "${@:3}" >"$1.log"
    cmake --build "$1/build" --parallel "$(nproc)" >>"$1.log"
}

build_project fetched fetched.cmake -DYOKE_URL="file://$repository" -DCMAKE_BUILD_TYPE=Debug
trains fetched/build/train
expect 'libyoke.so.1.1.0' find fetched/build/_deps/yoke-build -type f -name '*yoke*' \
    \( -executable -o -name '*.a' \) -printf '%f\n'

build_project installed installed.cmake -DCMAKE_PREFIX_PATH="$prefix"
trains installed/build/train
sed 's/yoke::yoke/yoke::static/' installed.cmake >static.cmake
build_project static static.cmake -DCMAKE_PREFIX_PATH="$prefix"
trains static/build/train

libraries=$(dirname "$(find "$prefix/lib" -name libyoke.a)")
[[ $prefix == /usr ]] || export PKG_CONFIG_PATH=$libraries/pkgconfig LD_LIBRARY_PATH=$libraries
sh pkg-config.sh
trains ./train
read -ra flags < <(pkg-config --static --cflags --libs yoke | sed 's/-lyoke/-l:libyoke.a/')
cc train.c "${flags[@]}" -o train-static
trains env -u LD_LIBRARY_PATH ./train-static

read -ra flags < <(pkg-config --cflags --libs yoke)
c++ -std=c++17 -Wall -Wextra -Wpedantic -Werror sum.cpp "${flags[@]}" -o sum
expect 'sum 6' ./sum
expect 'sum 6' python3 sum.py

if [[ -e $prefix/include/yoke/mpi.h ]]; then
    sed -i -e 's|yoke/yoke.h>|&\n#include <yoke/mpi.h>|' -e 's/yk_open(/yk_mpi_open(MPI_COMM_WORLD, /' \
        -e 's/yk_context \*yk;/& MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, \&(int){0});/' \
        -e 's/yk_close(yk);/& MPI_Finalize();/' -e 's/ printf(/ yk_rank(yk) ? 0 : printf(/' train.c
    sed -e 's/REQUIRED/& COMPONENTS mpi/' -e 's/yoke::yoke/yoke::mpi/' installed.cmake >ranks.cmake
    build_project ranks ranks.cmake -DCMAKE_PREFIX_PATH="$prefix"
    read -ra flags < <(pkg-config --cflags --libs yoke_mpi)
    mpicc train.c "${flags[@]}" -o train-ranks
    for program in ranks/build/train ./train-ranks; do
        YOKE_DEVICES=vulkan:0 trains mpirun --allow-run-as-root --oversubscribe --bind-to none \
            --mca btl self,vader --mca btl_vader_single_copy_mechanism none \
            --mca oob_tcp_if_include lo -n 2 "$program"
    done
fi

expect "yoke $(pkg-config --modversion yoke)" "$prefix/bin/yoke" --version
"$prefix/bin/yoke" train mlp --data /usr/share/datasets/fashion-mnist --steps 3
"$prefix/bin/yoke" check transfers exchange.reduction.small training.mlp.f32
