# Builds everything for a tag, and keeps it as artifacts of the run. It publishes nothing.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

env:
  DOWNLOAD_URL: ${{ github.server_url }}/${{ github.repository }}/releases/download/${{ github.ref_name }}

jobs:
  archive:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - uses: azure/setup-helm@v4
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: .ci/release dist "$DOWNLOAD_URL"
      - uses: actions/upload-artifact@v4
        with:
          name: archive-${{ matrix.runner }}
          path: dist/*.tar.gz

  # Runs the script once more over all the archives, so that the Krew manifest lists each.
  bundle:
    needs: archive
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: azure/setup-helm@v4
      - uses: actions/download-artifact@v4
        with:
          pattern: archive-*
          path: dist
          merge-multiple: true
      - run: |
          tar -xzf dist/*-linux-amd64.tar.gz -C "$RUNNER_TEMP"
          BINARY="$RUNNER_TEMP/fieldwarden" .ci/release dist "$DOWNLOAD_URL"
      - uses: actions/upload-artifact@v4
        with:
          name: release
          path: dist

  image:
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - run: |
          docker build --platform linux/${{ matrix.arch }} --tag fieldwarden:${{ matrix.arch }} .
          docker run --rm fieldwarden:${{ matrix.arch }} --version
          docker save --output image.tar fieldwarden:${{ matrix.arch }}
      - uses: actions/upload-artifact@v4
        with:
          name: image-${{ matrix.arch }}
          path: image.tar
