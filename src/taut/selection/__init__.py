"""Choosing alpha: its grid, and held-out losses from folds or from leaving out each row."""
