name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  ci:
    runs-on: ubuntu-24.04
    # .ci/run expects Debian, and root to install its packages. The tag is the rust-version in Cargo.toml.
    container:
      image: rust:1.95-bookworm
      # The tests leave processes for an init to reap.
      options: --init
    timeout-minutes: 90
    steps:
    - uses: actions/checkout@v4
      with:
        persist-credentials: false
    - name: Install what .ci/run expects
      run: |
        apt-get update -qq
        apt-get install -qq --yes --no-install-recommends python3-venv
        rustup component add clippy rustfmt
    - uses: mamba-org/setup-micromamba@v2
      with:
        init-shell: none
        micromamba-binary-path: /usr/local/bin/micromamba
    - run: .ci/run
