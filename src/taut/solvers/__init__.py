"""Solvers, which see a loss only through an objective, and the choice among them by shape."""
