"""Measurements of speed, memory and search quality. Run each from the clone, as `python -m benchmarks.NAME`."""
