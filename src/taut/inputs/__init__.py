"""Checks that turn what users pass into the arrays that the engine and the model expect."""
