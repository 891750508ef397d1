# SPDX-License-Identifier: Apache-2.0
name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  lanes:
    strategy:
      fail-fast: false
      matrix:
        include:
          - lanes: lint workflow man manual
          - lanes: unit sim campaign mutants
          - lanes: tcp shm guest gpu planted demo trace
          - lanes: libfabric2 efa
          - lanes: netns compose
          - lanes: cost performance fuzz
          - lanes: memcheck
          - lanes: asan tsan
          - lanes: package
          - lanes: aarch64
          - lanes: images
    uses: ./.github/workflows/lanes.yml
    with:
      lanes: ${{ matrix.lanes }}
