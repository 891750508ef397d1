# SPDX-License-Identifier: Apache-2.0
# Runs lanes of ci/test on Debian 12, for the other workflows.
name: lanes

on:
  workflow_call:
    inputs:
      lanes:
        type: string
        required: true
      full:
        type: boolean
        default: false

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    container:
      image: debian:12
      # Several lanes make namespaces of their own.
      options: --privileged --init --shm-size 2g
    steps:
      - name: Install what the actions need
        run: apt-get update && apt-get install --yes --no-install-recommends git ca-certificates bzip2
      - uses: actions/checkout@v4
      - name: Install micromamba, and CUDA's headers for the stand-in GPU
        uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          micromamba-root-path: /opt/conda
          init-shell: none
          environment-name: cuda
          create-args: --override-channels --channel conda-forge cuda-cudart-dev
      - name: ci/test
        shell: bash
        env:
          LANES_TO_RUN: ${{ inputs.lanes }}
          FULL: ${{ inputs.full && '1' || '' }}
          CUDA_HOME: /opt/conda/envs/cuda/targets/x86_64-linux
        run: xargs ci/test <<<"$LANES_TO_RUN"
      - name: Keep the shrunk failures
        if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: failures of ${{ inputs.lanes }}
          path: build/failure-*.json
          if-no-files-found: ignore
