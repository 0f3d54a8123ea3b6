"""The `taut` command. Nothing here imports scikit-learn."""
