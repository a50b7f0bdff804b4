"""Detectors that need no labels. Each looks for one kind of sign in the behaviour features."""
