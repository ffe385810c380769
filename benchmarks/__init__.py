"""Speed, accuracy and coverage. Run each from the root: `python -m benchmarks.<name>`."""
