name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          # The upgrade tests build the last release from history.
          fetch-depth: 0
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup toolchain install 1.95 --profile default && rustup default 1.95
      # .ci/run can fetch these itself, but only as root.
      - run: sudo apt-get update && sudo apt-get install --yes --no-install-recommends shellcheck prometheus
      - run: .ci/run
