# Builds the wheels and tarballs of a tag, tests them, and keeps them as the run's artifacts. It publishes nothing.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  linux:
    strategy:
      matrix:
        include:
          - { machine: x86_64, runner: ubuntu-24.04 }
          - { machine: aarch64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - run: make test-wheel WHEEL_FLAGS=--both-recorders
      - uses: actions/upload-artifact@v4
        with:
          name: opscope-${{ matrix.machine }}
          path: dist/
          if-no-files-found: error

  windows:
    runs-on: ubuntu-24.04
    container: debian:12
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends ca-certificates git make
      - uses: actions/checkout@v4
      - run: make test-windows
      - uses: actions/upload-artifact@v4
        with:
          name: opscope-windows
          path: dist/
          if-no-files-found: error

  macos-compiles:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: make check-macos
