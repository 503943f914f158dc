name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        kubernetes: ["1.29", "1.34"]
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/cache@v4
        with:
          path: |
            target
            ~/.cargo/registry
          key: cargo-${{ hashFiles('Cargo.lock') }}
      - run: .ci/run
        env:
          KUBE_VERSION: ${{ matrix.kubernetes }}

  argocd:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: |
          sudo apt-get install --yes redis-server
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: scripts/test-argocd

  dependencies:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: scripts/audit

  image:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: scripts/image
