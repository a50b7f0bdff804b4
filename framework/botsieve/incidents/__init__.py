"""Adds up verdicts into one incident a host."""
