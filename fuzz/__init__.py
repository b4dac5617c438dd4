"""Fuzzing: `python -m fuzz`. docs/bench.md describes it."""
