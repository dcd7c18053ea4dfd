name: Test

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    name: Kubernetes ${{ matrix.kubernetes }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        # The oldest and the newest that we support.
        kubernetes: ["1.30", "1.34"]
    # .ci/run expects root on Debian. Some tests make Linux namespaces, and others wait for orphans to be reaped.
    container:
      image: python:3.11-bookworm
      options: --privileged --init
    env:
      APPLYGATE_KUBERNETES: ${{ matrix.kubernetes }}
    steps:
    - uses: actions/checkout@v5
      with:
        persist-credentials: false
    # The checkout belongs to the runner's user, and a test asks Git what it tracks.
    - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
    - run: .ci/run
