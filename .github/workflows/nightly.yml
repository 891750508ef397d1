# SPDX-License-Identifier: Apache-2.0
name: Nightly

on:
  schedule:
    - cron: 23 2 * * *
  workflow_dispatch:

permissions:
  contents: read

jobs:
  campaign:
    uses: ./.github/workflows/lanes.yml
    with:
      lanes: nightly
  full:
    strategy:
      fail-fast: false
      matrix:
        include:
          - lanes: lint sim efa
          - lanes: tcp shm libfabric2
          - lanes: memcheck
          - lanes: asan tsan
    uses: ./.github/workflows/lanes.yml
    with:
      lanes: ${{ matrix.lanes }}
      full: true
  soak:
    uses: ./.github/workflows/lanes.yml
    with:
      lanes: soak
