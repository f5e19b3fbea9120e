# shellcheck shell=bash
# The packages that Yoke needs, by names that Debian 12 and 13 and Ubuntu 24.04 share, and how the
# scripts get them.

# shellcheck disable=SC2034 # The scripts that source this file use the lists.
{
    build_packages=(
        gcc g++ make cmake pkgconf
        libvulkan-dev libshaderc-dev glslang-dev spirv-tools ocl-icd-opencl-dev
        libjansson-dev libutf8proc-dev libxxhash-dev zlib1g-dev
        libgif-dev libjpeg-dev libnetpbm-dev libpng-dev libstb-dev libtiff-dev libwebp-dev
        mesa-vulkan-drivers
    )
    data_packages=(dataset-fashion-mnist)
    test_packages=(clang libcmocka-dev libopenmpi-dev libxml2-utils openmpi-bin pocl-opencl-icd python3)
    compiler_packages=(intel-opencl-icd)
    # AMD's compiler with cooperative matrices, from Debian 12's backports.
    radv_packages=(mesa-vulkan-drivers libdrm2 libdrm-amdgpu1)
    ci_packages=(
        chromium-common oclgrind vulkan-validationlayers
        libclang-rt-dev llvm abigail-tools dpkg-dev file
        clang-format clang-tidy git python3-venv shellcheck
    )
    # These come from conda-forge, through micromamba, for some legs of .ci/run.
    current_shaderc=shaderc=2026.3
    oldest_matrix_shaderc=shaderc=2023.7
    current_packages=(
        libvulkan-headers=1.4.341 libvulkan-loader=1.4.341 vulkan-validation-layers=1.4.341
        mesa-lavapipe=26.2 "$current_shaderc"
        # Without versions, so that a new release is met here before users meet it.
        giflib jansson libjpeg-turbo libpng libtiff libutf8proc libwebp-base netpbm xxhash zlib
        ocl-icd opencl-headers openmpi
    )
    matrix_packages=(libvulkan-headers=1.4.341 "$current_shaderc")
    workflow_packages=(actionlint=1.7)
}

is_debian_12() {
    grep -qsx 'ID=debian' /etc/os-release && grep -qsx 'VERSION_ID="12"' /etc/os-release
}

# Also the systems that derive from them.
is_debian_or_ubuntu() {
    grep -qsE '^ID(_LIKE)?=.*\b(debian|ubuntu)\b' /etc/os-release
}

is_offered() {
    [[ $(LC_ALL=C apt-cache policy "$1") =~ Candidate:\ [0-9] ]]
}

is_installed() {
    [[ $(dpkg-query --show --showformat='${db:Status-Status}\n' "$1" 2>/dev/null) =~ ^installed ]]
}

as_root() {
    if ((EUID == 0)); then
        "$@"
    elif command -v sudo >/dev/null; then
        sudo "$@"
    else
        echo "There is no sudo here. Install them as root, then run $0 again." >&2
        return 1
    fi
}

# require_packages PACKAGE...
# On Debian and Ubuntu, installs those that are missing. It names those that it cannot install, and
# lets the build try: Debian 13, for one, has no oclgrind or intel-opencl-icd.
require_packages() {
    local package missing=() offered=() absent=()
    for package in "$@"; do
        is_installed "$package" || missing+=("$package")
    done
    if ((${#missing[@]} == 0)); then
        return
    fi
    if ! is_debian_or_ubuntu; then
        echo "This is not Debian or Ubuntu, so nothing is installed for you. Yoke needs these packages," \
            "or your system's equivalents: ${missing[*]}" >&2
        return
    fi
    echo "Installing with apt-get: ${missing[*]}" >&2
    as_root apt-get -qq update >&2
    for package in "${missing[@]}"; do
        if is_offered "$package"; then offered+=("$package"); else absent+=("$package"); fi
    done
    if ((${#absent[@]} > 0)); then
        echo "This system's sources do not offer these packages, so what needs them will fail:" \
            "${absent[*]}. On Ubuntu, use 24.04 or later, with the component universe." >&2
    fi
    ((${#offered[@]} == 0)) || as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get -qq install --no-install-recommends --no-remove "${offered[@]}" >&2
}

# require_conda PREFIX PACKAGE...
# Makes the prefix anew if it was made for other packages.
require_conda() {
    if ! command -v micromamba >/dev/null; then
        echo "This takes ${*:2} from conda-forge. Install micromamba first." >&2
        return 1
    fi
    if ! grep -qsxF "${*:2}" "$1/conda-meta/asked-for"; then
        micromamba create --yes --quiet --prefix "$1" --channel conda-forge "${@:2}"
        echo "${*:2}" >"$1/conda-meta/asked-for"
    fi
}

# require_backports FOLDER PACKAGE...
# Unpacks packages of Debian 12's backports there, from the system's mirror. The system keeps its own.
require_backports() {
    local folder=$1 mirror package
    [[ ! -d $folder/usr ]] || return 0
    if ! is_debian_12; then
        echo "This is not Debian 12. Set YOKE_MATRIX_RADV to the folder of a libvulkan_radeon.so" \
            "from Mesa 25." >&2
        return 1
    fi
    echo "Unpacking from bookworm-backports into $folder: ${*:2}" >&2
    # shellcheck disable=SC2016 # apt expands it.
    mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' 'Release: bookworm' | sed -n 1p)
    rm -rf "$folder"
    mkdir -p "$folder/lists/partial"
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror bookworm-backports main" \
        >"$folder/backports.list"
    local apt=(apt-get -qq -o "Dir::Etc::SourceList=$folder/backports.list" -o Dir::Etc::SourceParts=/dev/null
        -o "Dir::State::Lists=$folder/lists" -o "Dir::Cache=$folder")
    "${apt[@]}" update >&2
    for package in "${@:2}"; do
        (cd "$folder" && "${apt[@]}" download "$package/bookworm-backports") >&2
        dpkg --extract "$folder/${package}_"*.deb "$folder/unpacked"
    done
    mv "$folder/unpacked/usr" "$folder/usr"
}
