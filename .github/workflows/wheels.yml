# Builds the wheels and the sdist, and runs the main job from each wheel. It publishes nothing.
name: wheels

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheel:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: |
            3.11
            3.13
      - uses: PyO3/maturin-action@v1
        with:
          args: --release --out dist
          manylinux: "2_28"
      - name: Run the main job from the wheel
        run: |
          for version in 3.11 3.13; do
            "python$version" -m venv --clear "$RUNNER_TEMP/venv"
            "$RUNNER_TEMP/venv/bin/pip" install dist/*.whl
            "$RUNNER_TEMP/venv/bin/python" -I tests/installed.py
          done
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.runner }}
          path: dist

  sdist:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: make dist-check
      - uses: actions/upload-artifact@v4
        with:
          name: sdist
          path: dist/*.tar.gz
