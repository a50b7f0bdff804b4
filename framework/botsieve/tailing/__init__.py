"""Follows a sensor's logs through rotation, by their content and not by their names."""
