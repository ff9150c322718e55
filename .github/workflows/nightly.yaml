name: Nightly

on:
  schedule:
    - cron: "23 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  long:
    name: ${{ matrix.target }}
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    strategy:
      fail-fast: false
      matrix:
        target: [simulate, mutants, sweep, chaos, test-slow]
    env:
      CLUSTER: embedded
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        # The upgrade test builds each release from history.
        with: {persist-credentials: false, fetch-depth: 0}
      - uses: ./.github/actions/setup
        with:
          cache: ${{ matrix.target }}
      - run: make ${{ matrix.target }}

  emulated:
    name: sweep ${{ matrix.backend }}
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    strategy:
      fail-fast: false
      matrix:
        backend: [ec2, proxmox]
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {persist-credentials: false}
      - uses: ./.github/actions/setup
      - run: make sweep BACKEND=${{ matrix.backend }} CLUSTER=embedded

  libvirt:
    name: test-libvirt
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {persist-credentials: false}
      # First, so that make setup finds libvirt's headers.
      - run: ci/install-libvirt.sh
      - uses: ./.github/actions/setup
      # Ubuntu withholds user namespaces from ordinary users.
      - run: sudo make test-libvirt CLUSTER=embedded

  image:
    name: ${{ matrix.target }}
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        target: [test-image, test-node]
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {persist-credentials: false}
      - uses: ./.github/actions/setup
      # On the base that is published.
      - run: sudo make ${{ matrix.target }} BASE_IMAGE=docker.io/library/python:3.14-slim
