"""The budgets of `budgets.toml`, and what measures them. Run `python -m benches`."""
