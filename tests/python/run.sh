#!/usr/bin/env bash
# Installs the Python package into a fresh environment outside the checkout, and tests it there.
#
# usage: tests/python/run.sh [--all] [REQUIREMENT...]
# --all adds the long tests. A requirement such as torch==2.16.0 picks the release of PyTorch.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
tests=$root/tests/python
jobs=$(nproc) # before OMP_NUM_THREADS, which nproc obeys
all=false
if [[ ${1:-} == --all ]]; then
    all=true
    shift
fi

"$root/scripts/wheel" --matrix-units
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"
python3 -m venv environment
export PATH=$folder/environment/bin:$PATH
install=(pip install --quiet --disable-pip-version-check --no-cache-dir --no-compile)
"${install[@]}" "$root"/build/wheels/*.whl torchvision transformers peft pytest pytest-xdist expecttest "$@"

# Only the CPU drivers, whatever else the host has. The shapes are tiny, so LLVM's optimiser would
# only cost time.
unset YOKE_LIBRARY PYTHONPATH
lavapipe=(/usr/share/vulkan/icd.d/lvp_icd*.json)
export VK_DRIVER_FILES=${lavapipe[0]} OCL_ICD_VENDORS=/etc/OpenCL/vendors/pocl.icd
export XDG_CACHE_HOME=$root/build/cache GALLIVM_PERF=nopt LP_NUM_THREADS=1 OMP_NUM_THREADS=1
export YOKE_DEVICES=vulkan:0,vulkan:0,vulkan:0 PYTHONPYCACHEPREFIX=$folder/bytecode
pytest=(pytest --quiet -p no:cacheprovider --numprocesses "$jobs")

yoke check transfers --devices vulkan:0
"${pytest[@]}" "$tests" --ignore "$tests"/test_published.py -m "$($all || echo not long)"
if $all; then
    for devices in vulkan:0 vulkan:0,opencl:0,vulkan:0; do
        YOKE_DEVICES=$devices "${pytest[@]}" "$tests"/test_examples.py
    done
    YOKE_DEVICES=opencl:0,opencl:0 pytest --quiet -p no:cacheprovider "$tests"/test_published.py
    YOKE_DEVICES=vulkan:0,vulkan:0 python "$tests"/op_samples.py
fi

# From a git URL, pip builds the last commit against the system's libraries.
git -c safe.directory="$root" -c safe.directory="$root/.git" clone --quiet "$root" source
CMAKE_BUILD_PARALLEL_LEVEL=$jobs "${install[@]}" --force-reinstall --no-deps "git+file://$folder/source"
python "$root"/examples/python/loss_inside.py 3
