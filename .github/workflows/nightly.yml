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
  versions:
    uses: ./.github/workflows/lanes.yml
    with:
      lanes: versions
  soak:
    uses: ./.github/workflows/lanes.yml
    with:
      lanes: soak
