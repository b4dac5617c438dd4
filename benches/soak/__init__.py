"""The soak and fault run: `python -m benches.soak`. docs/bench.md describes it."""
