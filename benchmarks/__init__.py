"""Measurements through the public API. Run each from the repository root, as in `python -m benchmarks.recall`."""
