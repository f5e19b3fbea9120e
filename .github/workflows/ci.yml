name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  cpu:
    name: ${{ matrix.legs }}
    runs-on: ubuntu-latest
    container: debian:12
    timeout-minutes: 40
    strategy:
      fail-fast: false
      # Legs that share a build or compiled kernels share a job. The leg `workflow` checks that none
      # is missing.
      matrix:
        legs:
          - format shell workflow python tidy compilers minimal
          - suite quickstart package opencl oclgrind
          - validated ranks
          - current
          - sanitized threads fuzz
          - pytorch
    steps:
      - name: Install what the actions need
        run: apt-get update && apt-get install --yes --no-install-recommends bzip2 ca-certificates git
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: .ci/run ${{ matrix.legs }}
      - name: Keep the wheel, which can use matrix units
        if: matrix.legs == 'pytorch'
        uses: actions/upload-artifact@v4
        with:
          name: wheel
          path: build/wheels/*.whl
      - name: Keep the inputs that failed a fuzz target
        if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: fuzz-inputs-${{ strategy.job-index }}
          path: build/fuzz/*-*-*
          if-no-files-found: ignore

  # A template. Register runners with these labels, and set the repository's variable GPU_RUNNERS to
  # `true`. Pull requests stay off them, since they would run anyone's code.
  gpu:
    if: vars.GPU_RUNNERS == 'true' && github.event_name != 'pull_request'
    runs-on: [self-hosted, linux, "${{ matrix.runner }}"]
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        runner: [amd-gpu, intel-gpu]
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - name: Build
        run: |
          source scripts/setup.sh
          require_packages "${build_packages[@]}"
          cmake -B build
          cmake --build build --target yoke --parallel "$(nproc)"
      # With no device named, `yoke check` takes the GPUs, and fails if there are only CPU drivers.
      - name: Check the GPUs
        run: |
          unset YOKE_DEVICES
          build/yoke check --junit check.xml
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: check-${{ matrix.runner }}
          path: check.xml
