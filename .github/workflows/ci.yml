name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    name: ${{ matrix.name }}
    runs-on: ubuntu-latest
    container:
      image: debian:12
      # Open MPI needs more shared memory than a container's default.
      options: --shm-size=2g
    timeout-minutes: 150
    strategy:
      fail-fast: false
      matrix:
        include:
          - name: all
            command: .ci/run
          - name: demo
            command: scripts/demo.sh
          - name: portability
            command: |
              apt-get install -qq -y cmake g++ make
              git clone --depth 1 --branch 5.0.1 https://gitlab.com/libeigen/eigen.git /tmp/eigen
              cmake -S /tmp/eigen -B /tmp/eigen/build -DEIGEN_BUILD_{BLAS,LAPACK,TESTING,DOC}=OFF
              cmake --install /tmp/eigen/build --prefix /opt/eigen
              scripts/test-portability.sh -DEigen3_DIR=/opt/eigen/share/eigen3/cmake
    env:
      CCACHE_DIR: /tmp/ccache
    steps:
      # Without git, the checkout would be no repository, and the linters would find no files.
      - run: |
          apt-get update -qq
          apt-get install -qq -y ca-certificates git
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        with:
          path: /tmp/ccache
          key: ccache-${{ matrix.name }}-${{ github.sha }}
          restore-keys: ccache-${{ matrix.name }}-
      - run: ${{ matrix.command }}
        shell: bash
