#!/usr/bin/env bash
# run.sh BUILD
# Packs a build, and tests the packages outside the checkout without installing them: their headers,
# symbols and dependencies, programs that use them, and the ABI.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
root=$here/../..
build=$(cd "$1" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
prefix=$scratch/deb/usr
export YOKE_CACHE_DIR=$build/cache/yoke MESA_SHADER_CACHE_DIR=$build/cache XDG_CACHE_HOME=$build/cache
VK_DRIVER_FILES=$(echo /usr/share/vulkan/icd.d/lvp_icd*.json)
export VK_DRIVER_FILES

unpack() {
    cpack --config "$build/CPackConfig.cmake" -B packages
    dpkg-deb --extract packages/*.deb deb
    dpkg-deb --field packages/*.deb Depends | grep libvulkan1
    tar -xzf packages/*.tar.gz
    diff <(cd yoke-* && find . | sort) <(cd "$prefix" && find . | sort)
    test -s "$prefix"/share/man/man1/yoke.1
    if grep -rlF -e "$build" -e "$(cd "$root" && pwd)" deb; then
        echo "Those files name the checkout." >&2
        return 1
    fi
}

check_headers() {
    local header compiler flags
    read -ra flags < <(mpicc --showme:compile | sed 's/-I/-isystem /g')
    for compiler in {gcc,clang}' -x c -std=c11' {g++,clang++}' -x c++ -std=c++17'; do
        for header in "$prefix"/include/yoke/*.h; do
            echo "#include <yoke/${header##*/}>" | $compiler -fsyntax-only -Wall -Wextra -Wpedantic \
                -Werror -I"$prefix/include" "${flags[@]}" -DOMPI_SKIP_MPICXX -
        done
    done
}

# The libraries show what the headers declare, and nothing else.
check_symbols() {
    local declared
    declared=$(sed -n 's/^YK_API .*\(yk_[a-z0-9_]*\)(.*/\1/p' "$prefix"/include/yoke/*.h)
    declared=$(sort <<<"$declared"$'\n'yk_private_open)
    diff <(echo "$declared") <(nm -Dj --defined-only "$prefix"/lib/libyoke{,_mpi}.so | grep -v '^$\|:$' | sort)
    diff <(grep -v yk_mpi_ <<<"$declared") <(nm -gj --defined-only "$prefix/lib/libyoke.a" | grep -v '^$\|:$' | sort)
    objdump -p "$prefix/lib/libyoke.so" | grep 'SONAME *libyoke.so.1$'
}

# The working tree, committed or not.
make_repository() {
    mkdir repository
    git -C "$root" -c safe.directory='*' ls-files -z --cached --others --exclude-standard |
        tar -C "$root" --null --files-from - -c | tar -C repository -x
    git -C repository init --quiet --initial-branch main
    git -C repository add --all
    git -C repository -c user.name=test -c user.email= commit --quiet --message test
}

# expect_abi STATUS ARGUMENT...
expect_abi() {
    local status=0
    "$root/scripts/abi" check "${@:2}" >abi.log || status=$?
    ((status == $1)) || {
        cat abi.log
        echo "scripts/abi check ${*:2} gave $status, not $1." >&2
        return 1
    }
}

check_abi() {
    local edit
    expect_abi 0 --headers "$prefix/include"
    for edit in /yk_relu/d 's/double beta1;/double first;/' 's/YK_SGD = 2/YK_SGD = 5/' \
        's/YK_MAX_TOP 64/YK_MAX_TOP 32/' 's/double slope/float slope/' 's/bool json;/int first; &/' \
        's/^} yk_batch;/int more; &/' 's/^} yk_loss_scaling_options;/bool in_the_padding; &/'; do
        echo "Planted: $edit"
        cp -R "$prefix/include" .
        sed -i "$edit" include/yoke/*.h
        expect_abi 1 --headers include
    done
}

# Every struct that may grow gets a field, and a program that was built before must not notice.
check_growth() {
    local name sizes library=fetched/build/_deps/yoke-build source=fetched/build/_deps/yoke-src
    while read -r name; do
        grep -q "EDGE($name," "$here/options.c" || { echo "options.c lacks $name." >&2 && return 1; }
    done < <(grep -hB1 '^    size_t size;' "$prefix"/include/yoke/*.h | grep -o 'yk_[a-z0-9_]*')
    cc "$here/options.c" -I"$prefix/include" -L"$prefix/lib" -lyoke -o options
    export YOKE_DEVICES=vulkan:0,vulkan:0
    LD_LIBRARY_PATH=$prefix/lib ./options sized | tee before.txt
    sed -i -E 's/^} yk_(\w*options|transform|\w+_info|device_usage|difference|recipe|weights_entry);/double grown[8];\n&/' \
        $source/include/yoke/*.h
    cmake --build fetched/build --parallel "$(nproc)" >grown.log
    expect_abi 3 --headers $source/include
    for sizes in sized unsized; do
        diff before.txt <(LD_LIBRARY_PATH=$library ./options $sizes || echo "status $?")
    done
}

unpack
check_headers
check_symbols
make_repository
"$here/consumers.sh" "$prefix" "$scratch/repository"
check_abi
check_growth
