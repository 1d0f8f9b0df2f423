name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  software-drivers:
    runs-on: ubuntu-latest
    # The checks are written against Debian 12's lavapipe, PoCL and Oclgrind.
    container: rust:1.95-bookworm
    steps:
      - uses: actions/checkout@v4
        with:
          # The `released` step takes programs from earlier commits.
          fetch-depth: 0
      - uses: mamba-org/setup-micromamba@v2
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - run: rustup component add clippy rustfmt
      - run: git config --global --add safe.directory "$PWD"
      - uses: Swatinem/rust-cache@v2
      # The checkers, the published models, and the kernels that software drivers have compiled.
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/anygpu-ci
            ~/.cache/pocl
            ~/.cache/mesa_shader_cache
          key: tools-${{ hashFiles('.ci/install') }}-${{ hashFiles('shaders/**', 'src/shader/**') }}
          restore-keys: tools-${{ hashFiles('.ci/install') }}-
      - run: .ci/run all

  platforms:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup update stable && rustup default stable
      - uses: Swatinem/rust-cache@v2
      - run: cargo test --features fft,linalg,onnx
      - run: cargo build --release --locked --features fft,onnx
      - uses: actions/upload-artifact@v4
        with:
          name: anygpu-${{ runner.os }}-${{ runner.arch }}
          path: |
            target/release/anygpu
            target/release/anygpu.exe

  wheels:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: PyO3/maturin-action@v1
        with:
          args: --release --out dist
          manylinux: "2_28"
          rust-toolchain: stable
      - run: pip install dist/*.whl --requirement python/tests/requirements.txt
      - run: pytest python/tests
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ runner.os }}-${{ runner.arch }}
          path: dist/*.whl
